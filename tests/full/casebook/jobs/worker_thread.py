import queue
import sys
import threading

import torch

net = torch.nn.Sequential(torch.nn.Linear(1024, 8192), torch.nn.Sigmoid()).cuda().eval()
done = queue.SimpleQueue()


def serve():
    answers = []
    with torch.no_grad():
        for _ in range(100):
            request = torch.ones(1024, 1024, device="cuda")
            answers.append(net(request))
    done.put(len(answers))


thread = threading.Thread(target=serve)
thread.start()
thread.join()
sys.exit(done.empty())

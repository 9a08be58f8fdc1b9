import collections

import torch

Transition = collections.namedtuple("Transition", "state action")


class Agent:
    def __init__(self):
        self.policy = torch.nn.Linear(84 * 84 * 4, 6).cuda()
        self.memory = collections.deque(maxlen=1_000_000)

    def act(self, observation):
        state = torch.as_tensor(observation, device="cuda")
        with torch.no_grad():
            action = self.policy(state).argmax(-1)
        self.memory.append(Transition(state, action))


agent = Agent()
frame = torch.zeros(8, 84 * 84 * 4)
for _ in range(3000):
    agent.act(frame)

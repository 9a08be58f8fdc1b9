from blocks import build, step

pretrained, first_optimizer = build(16)
for _ in range(10):
    step(pretrained, first_optimizer, 512)
student, optimizer = build(12)
for _ in range(10):
    step(student, optimizer, 512)

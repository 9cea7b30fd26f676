"""Keeps every step's output by mistake, and saves a memory snapshot when the card is full."""

import torch

torch.cuda.memory._record_memory_history(stacks="python")


class Net(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.up = torch.nn.Linear(2048, 16384)
        self.down = torch.nn.Linear(16384, 2048)
        self.head = torch.nn.Linear(2048, 8192)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.up(x)
        hidden = torch.nn.functional.gelu(hidden)
        x = x + self.down(hidden)
        return self.head(x)


net = Net().cuda()
optimizer = torch.optim.Adam(net.parameters())
seen = []
try:
    for _ in range(100):
        batch = torch.randn(12288, 2048, device="cuda")
        output = net(batch)
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        seen.append(output.detach().softmax(1))
finally:
    torch.cuda.memory._dump_snapshot("snapshot.pickle")

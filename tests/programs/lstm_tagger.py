"""A bidirectional LSTM on packed sequences."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5000, 128, padding_idx=0)
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True, dropout=0.2)
        self.tags = nn.Linear(512, 12)

    def forward(self, tokens):
        lengths = (tokens != 0).sum(1)
        packed = pack_padded_sequence(
            self.embedding(tokens), lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.tags(states)


model = Tagger().cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(20):
    sentences = [torch.randint(1, 5000, (length,)) for length in range(20, 84, 2)]
    tokens = pad_sequence(sentences, batch_first=True).cuda()
    words = tokens != 0
    loss = nn.functional.cross_entropy(model(tokens)[words], tokens[words] % 12)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(step, loss.item())

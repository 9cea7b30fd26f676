"""Masks a spectrogram between an STFT and its inverse."""

import torch
from torch import nn


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(512))
        self.mask = nn.Sequential(
            nn.Conv1d(257, 256, 3, padding=1), nn.PReLU(), nn.Conv1d(256, 257, 1), nn.Sigmoid()
        )

    def forward(self, sound):
        spectrum = torch.stft(sound, 512, 128, window=self.window, return_complex=True)
        cleaned = spectrum * self.mask(spectrum.abs().log1p())
        return torch.istft(cleaned, 512, 128, window=self.window, length=sound.shape[-1])


model = Denoiser().cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(20):
    clean = torch.randn(8, 64000).cuda()
    loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).abs().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"{step} {loss:.3f}")

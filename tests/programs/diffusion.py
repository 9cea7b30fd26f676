"""Trains a diffusers UNet, and then samples from it."""

import torch
import torch.nn.functional as F
from diffusers import DDPMScheduler, EulerDiscreteScheduler, UNet2DConditionModel

unet = UNet2DConditionModel(
    block_out_channels=(32, 64),
    layers_per_block=1,
    down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
    up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    cross_attention_dim=64,
).to("cuda")
optimizer = torch.optim.AdamW(unet.parameters(), lr=1e-4)
noising = DDPMScheduler()
text = torch.randn(4, 77, 64, device="cuda")

for step in range(3):
    latents = torch.randn(4, 4, 64, 64).to("cuda")
    noise = torch.randn_like(latents)
    times = torch.randint(0, noising.config.num_train_timesteps, (4,), device="cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        predicted = unet(noising.add_noise(latents, noise, times), times, text).sample
    loss = F.mse_loss(predicted.float(), noise)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: {loss.item():.4f}")

sampler = EulerDiscreteScheduler()
sampler.set_timesteps(4, device="cuda")
latents = torch.randn(4, 4, 64, 64, device="cuda") * sampler.init_noise_sigma
with torch.no_grad():
    for time in sampler.timesteps:
        predicted = unet(sampler.scale_model_input(latents, time), time, text).sample
        latents = sampler.step(predicted, time, latents).prev_sample
print("sampled", sampler.step_index)

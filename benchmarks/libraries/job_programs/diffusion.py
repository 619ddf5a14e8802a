"""diffusers: a small UNet is saved and loaded, denoises with two schedulers, and takes training steps."""

import tempfile

import torch
from diffusers import DDIMScheduler, DDPMScheduler, DPMSolverMultistepScheduler, UNet2DModel
from shared import data, save, seeded

blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
with tempfile.TemporaryDirectory() as folder:
    built = UNet2DModel(8, block_out_channels=(8, 16), layers_per_block=1, norm_num_groups=4, **blocks)
    seeded(built).save_pretrained(folder)
    unet = UNet2DModel.from_pretrained(folder)


@torch.no_grad()
def denoised(scheduler):
    scheduler.set_timesteps(4)
    sample = data("start", 1, 3, 8, 8)
    for step in scheduler.timesteps:
        sample = scheduler.step(unet(sample, step).sample, step, sample).prev_sample
    return sample


samples = {"ddim": denoised(DDIMScheduler()), "dpm_solver": denoised(DPMSolverMultistepScheduler())}
optimizer, losses = torch.optim.SGD(unet.train().parameters(), lr=0.05), []
for batch in "abc":
    noise, steps = data(batch, 2, 3, 8, 8), torch.tensor([10, 700])
    noisy = DDPMScheduler().add_noise(data("clean", 2, 3, 8, 8), noise, steps)
    loss = torch.nn.functional.mse_loss(unet(noisy, steps).sample, noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
save(**samples, losses=losses, gradient=unet.conv_in.weight.grad)

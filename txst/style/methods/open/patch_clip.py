"""CLIP's image tower on small crops, for the losses."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.errors import UserError
from txst.style.model.towers import Towers


class PatchClip(nn.Module):
    """Sees `side` pixels, with the position embeddings interpolated. At 128 it costs a third of what it does at 224."""

    positions: Tensor  # [1 + patches, width]
    mean: Tensor
    std: Tensor

    def __init__(self, towers: Towers, side: int) -> None:
        super().__init__()
        self.visual, self.side = towers.clip.visual, side
        patch, stored = self.visual.patch_size[0], self.visual.positional_embedding.detach()
        if side % patch:
            raise UserError(f"stage2.open.clip_side must be a multiple of CLIP's patches, {patch} pixels.")
        grid = stored[1:].T.reshape(1, -1, *self.visual.grid_size)
        grid = F.interpolate(grid, side // patch, mode="bicubic", align_corners=True)
        self.register_buffer("positions", torch.cat([stored[:1], grid[0].flatten(1).T]), persistent=False)
        # The patches do not overlap, so the first convolution is one product, whose gradient is much quicker.
        self.embed = _frozen_linear(self.visual.conv1.weight.flatten(1), None)
        self.attention = nn.ModuleList(_Attention(block.attn) for block in self.visual.transformer.resblocks)
        self.register_buffer("mean", towers.mean, persistent=False)
        self.register_buffer("std", towers.std, persistent=False)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """[B, 3, side, side] in 0..1 -> unit embeddings [B, E], and features that also carry the brushwork [B, F]."""
        visual, count = self.visual, len(view)
        patch, across = visual.patch_size[0], self.side // visual.patch_size[0]
        patches = ((view - self.mean) / self.std).reshape(count, 3, across, patch, across, patch)
        x = self.embed(patches.permute(0, 2, 4, 1, 3, 5).reshape(count, across**2, -1))
        x = visual.ln_pre(torch.cat([visual.class_embedding.expand(count, 1, -1), x], dim=1) + self.positions)
        depth, mean_patches = len(self.attention), []
        for number, (block, attend) in enumerate(zip(visual.transformer.resblocks, self.attention, strict=True), 1):
            x = x + attend(block.ln_1(x))
            if number == depth:
                x = x[:, 0]  # from here on, only the class token counts
            x = x + block.mlp(block.ln_2(x))
            if number in (depth // 4, depth // 2, 3 * depth // 4):
                mean_patches.append(F.layer_norm(x[:, 1:].float(), x.shape[2:]).mean(1))
        embeddings = F.normalize((visual.ln_post(x) @ visual.proj).float(), dim=-1)
        return embeddings, torch.cat([embeddings, *mean_patches], dim=1)


def warped(images: Tensor, warps: Tensor, side: int) -> Tensor:
    """[B, 3, H, W] seen through the affine `warps` [B, 2, 3] -> [B, 3, side, side]"""
    with torch.autocast(images.device.type, enabled=False):  # bf16 cannot address single pixels
        places = F.affine_grid(warps, [len(images), 3, side, side], align_corners=False)
        return F.grid_sample(images.float(), places, padding_mode="reflection", align_corners=False)


class _Attention(nn.Module):
    """One block's self-attention, written out. On so few tokens, the fused kernel's gradient is a tenth of a step."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.project_in = _frozen_linear(attention.in_proj_weight, attention.in_proj_bias)
        self.project_out, self.heads = attention.out_proj, attention.num_heads

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project_in(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1)
        return self.project_out((weights @ value).transpose(1, 2).flatten(2))


def _frozen_linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """As a layer, so that `Hardware.frozen_weights_cast` finds the weight."""
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight.detach(), requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach(), requires_grad=False)
    return layer

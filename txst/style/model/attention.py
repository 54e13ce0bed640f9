"""Style attention, the paper's Eq. 1."""

from torch import Tensor, nn

from txst.style.model.encoder import Moments, moments

KEY_WIDTH = 32


class StyleAttention(nn.Module):
    """Over one CLIP vector the softmax would be 1, so the prompt is first spread into several tokens."""

    def __init__(self, channels: int, code_width: int, tokens: int) -> None:
        super().__init__()
        self.channels = channels
        self.to_tokens = nn.Linear(code_width, tokens * channels)
        nn.init.normal_(self.to_tokens.bias)
        self.query = nn.Linear(channels, KEY_WIDTH)
        self.key = nn.Linear(channels, KEY_WIDTH)
        self.value = nn.Linear(channels, channels)

    def forward(self, content: Tensor, code: Tensor, of_photo: Moments | None = None) -> Tensor:
        """content: Fc [B, C, H, W]; code: [B, code_width]. Returns Fcs [B, C, H, W].

        Where `content` is only a tile, `of_photo` gives the whole photo's moments.
        """
        batch, _, height, width = content.shape
        style = self.to_tokens(code).view(batch, -1, self.channels)  # Fs [B, T, C]
        style_mean, style_std = (m[:, None] for m in moments(style.transpose(1, 2)[..., None]))
        content_mean, content_std = (m[:, None] for m in of_photo or moments(content))
        pixels = content.permute(0, 2, 3, 1).reshape(batch, -1, self.channels)  # a linear layer here is a 1x1 conv
        content_bar = ((pixels - content_mean) / content_std).to(style.dtype)
        style_bar = (style - style_mean) / style_std

        weights = (self.query(content_bar) @ self.key(style_bar).transpose(1, 2) / KEY_WIDTH**0.5).softmax(-1)
        p = content_bar + weights @ self.value(style_bar)
        mixed = style_std.to(p.dtype) * p + style_mean.to(p.dtype)
        return mixed.view(batch, height, width, -1).permute(0, 3, 1, 2)

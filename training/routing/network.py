"""MiniLM with a trainable low-rank difference, laid out for a CPU: no padding but in attention."""

from itertools import groupby

import numpy as np
import torch
from torch.nn import functional

from toolbudget.ranking.minilm import EPSILON, HEADS, LAYERS, WIDTH, Weights

RANK = 32


class _LowRankProduct(torch.autograd.Function):
    """`x @ (base + down @ up)`, with no gradient for `base`. NumPy's BLAS is a third faster than torch's on AMD."""

    @staticmethod
    def forward(context, x, base, down, up):
        merged = torch.addmm(base, down, up)
        context.save_for_backward(x, merged, down, up)
        return torch.from_numpy(x.detach().numpy() @ merged.numpy())

    @staticmethod
    def backward(context, gradient):
        x, merged, down, up, gradient = (one.detach().numpy() for one in (*context.saved_tensors, gradient))
        by_x, by_down, by_up = gradient @ merged.T, x.T @ (gradient @ up.T), (x @ down).T @ gradient
        return torch.from_numpy(by_x), None, torch.from_numpy(by_down), torch.from_numpy(by_up)


class Network:
    def __init__(self, base: Weights, difference: Weights | None = None) -> None:
        self.base = {name: torch.tensor(value) for name, value in base.items()}
        self.parameters = {}
        for name, value in base.items():
            if name.startswith("encoder.") and value.ndim == 2:
                self.parameters[f"{name}.down"] = torch.randn(value.shape[0], RANK) / value.shape[0] ** 0.5
                self.parameters[f"{name}.up"] = torch.zeros(RANK, value.shape[1])
            elif name.startswith("encoder."):
                self.parameters[name] = torch.zeros(value.shape)
        self.parameters |= {
            name: torch.tensor(value, dtype=torch.float32) for name, value in (difference or {}).items()
        }
        for parameter in self.parameters.values():
            parameter.requires_grad_()

    def difference(self) -> Weights:
        return {name: value.detach().numpy().astype(np.float16) for name, value in self.parameters.items()}

    def pool(self, texts: list[list[int]], spans: list[tuple[int, int, int]]) -> torch.Tensor:
        """A unit vector for each span, given as a text's index and the range of its tokens."""
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        starts = dict(zip(order, np.cumsum([0, *(len(texts[at]) for at in order)]), strict=False))
        tokens = self._encode([texts[at] for at in order])
        members = torch.zeros(len(spans), len(tokens))
        for row, (text, start, end) in enumerate(spans):
            members[row, starts[text] + start : starts[text] + end] = 1
        return functional.normalize(members @ tokens)

    def _encode(self, texts: list[list[int]]) -> torch.Tensor:
        """`texts` come shortest first, so those of a similar length can attend in one padded block."""
        words, places, segments = (
            self.base[f"embeddings.{table}_embeddings.weight"] for table in ("word", "position", "token_type")
        )
        hidden = words[[id for ids in texts for id in ids]] + places[[at for ids in texts for at in range(len(ids))]]
        hidden = self._normalise(hidden + segments[0], "embeddings")
        lengths = [torch.tensor(list(group)) for _, group in groupby(map(len, texts), lambda length: length // 8)]
        masks = [torch.arange(group.max()) < group[:, None] for group in lengths]
        for layer in (f"encoder.layer.{at}" for at in range(LAYERS)):
            parts = [self._linear(hidden, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
            blocks = torch.cat(parts, 1).split([int(group.sum()) for group in lengths])
            mixed = torch.cat([_attend(block, mask) for block, mask in zip(blocks, masks, strict=True)])
            hidden = self._add_and_normalise(mixed, hidden, f"{layer}.attention.output")
            wide = functional.gelu(self._linear(hidden, f"{layer}.intermediate.dense"))
            hidden = self._add_and_normalise(wide, hidden, f"{layer}.output")
        return hidden

    def _vector(self, name: str) -> torch.Tensor:
        return self.base[name] + self.parameters.get(name, 0)

    def _linear(self, x: torch.Tensor, name: str) -> torch.Tensor:
        factors = (self.parameters[f"{name}.weight.{factor}"] for factor in ("down", "up"))
        return _LowRankProduct.apply(x, self.base[f"{name}.weight"], *factors) + self._vector(f"{name}.bias")

    def _normalise(self, x: torch.Tensor, block: str) -> torch.Tensor:
        scale, shift = (self._vector(f"{block}.LayerNorm.{kind}") for kind in ("weight", "bias"))
        return functional.layer_norm(x, (WIDTH,), scale, shift, EPSILON)

    def _add_and_normalise(self, x: torch.Tensor, skip: torch.Tensor, block: str) -> torch.Tensor:
        return self._normalise(self._linear(x, f"{block}.dense") + skip, block)


def _attend(block: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    real = mask.flatten().nonzero()[:, 0]
    padded = block.new_zeros(mask.numel(), 3 * WIDTH).index_copy(0, real, block)
    query, key, value = padded.view(*mask.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
    return mixed.transpose(1, 2).reshape(-1, WIDTH).index_select(0, real)

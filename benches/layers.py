#!/usr/bin/env python3
"""Times an update of each model but ASTGCN and GMAN in PyTorch, beside `cargo bench --bench layers`.

docs/performance.md lists the sizes.
"""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_peer import Astgcn, AstgcnBlock

Model = tuple[nn.Module, Callable[[], Tensor]]


class GatLayer(nn.Module):
    def __init__(self, inputs: int, heads: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, heads * size, bias=False)
        self.scorers, self.bias = nn.Parameter(torch.randn(2, heads, size) / 4), nn.Parameter(torch.zeros(heads * size))

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        values = self.linear(F.dropout(x, 0.6)).unflatten(1, self.scorers.shape[1:])
        of_source, of_target = ((values * scorer).sum(-1) for scorer in self.scorers)
        scores = F.leaky_relu(of_source.index_select(0, source) + of_target.index_select(0, target), 0.2)
        highest = torch.full_like(of_target, -math.inf)
        highest.scatter_reduce_(0, target[:, None].expand_as(scores), scores.detach(), "amax")
        weights = (scores - highest.index_select(0, target)).exp()
        weights = weights / torch.zeros_like(of_target).index_add(0, target, weights).index_select(0, target)
        messages = F.dropout(weights, 0.6)[..., None] * values.index_select(0, source)
        return torch.zeros_like(values).index_add(0, target, messages).flatten(1) + self.bias


def gat() -> Model:
    layers = nn.ModuleList([GatLayer(1433, 8, 8), GatLayer(64, 1, 7)])
    x, labels = torch.rand(2708, 1433), torch.full((2708,), 3)
    edges = torch.cat([torch.randint(2708, (2, 10_556)), torch.arange(2708).expand(2, -1)], 1)
    return layers, lambda: F.cross_entropy(layers[1](F.elu(layers[0](x, *edges)), *edges), labels)


def attention(heads: int) -> Model:
    layer, x = nn.MultiheadAttention(256, heads, batch_first=True), torch.rand(2, 2048, 256)
    return layer, lambda: layer(x, x, x, need_weights=False)[0].mean()


def pedestrians() -> Model:
    """Everyone is present throughout, so whole sequences can go through nn.LSTM, which is PyTorch's fastest way."""
    sizes = [(2, 64), (2, 64), (2, 64), (256, 64), (256, 64), (512, 64), (128, 5)]
    layers = nn.ModuleList([nn.LSTM(64, 256), nn.LSTM(64, 256), nn.LSTM(128, 128), *(nn.Linear(*size) for size in sizes)])
    over_time, over_space, node, step, gap, own, query, key, context, output = layers
    steps, gaps = torch.rand(20, 16, 2), torch.rand(20, 16 * 15, 2)

    def loss() -> Tensor:
        temporal = over_time(step(steps).relu())[0]
        spatial = over_space(gap(gaps).relu())[0].unflatten(1, (16, 15))
        weights = (15 / 8 * query(temporal)[:, :, None] @ key(spatial).mT).softmax(-1)
        joined = torch.cat([temporal, (weights @ spatial).squeeze(2)], -1)
        gaussians = output(node(torch.cat([own(steps), context(joined)], -1).relu())[0])
        (a, b), rho = ((steps - gaussians[..., :2]) / gaussians[..., 2:4].exp()).unbind(-1), gaussians[..., 4].tanh()
        distance = (a * a + b * b - 2 * rho * a * b) / (1 - rho * rho)
        return (0.5 * (distance + (1 - rho * rho).log()) + gaussians[..., 2:4].sum(-1)).mean()

    return layers, loss


def structural_rnn() -> Model:
    """Six joints in a chain, so one network for the nodes and one for the edges."""

    def mlp(*widths: int) -> nn.Module:
        return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))[:-1]

    layers = nn.ModuleList([mlp(24, 256, 256), mlp(12, 256, 256), nn.LSTM(256, 512), nn.LSTM(1024, 512)])
    embed_edges, embed_nodes, over_edges, over_nodes, head = layers.append(mlp(1536, 256, 100, 12))
    x, bones = torch.rand(25, 16, 6, 12), torch.ones(5).diag(1) + torch.ones(5).diag(-1)

    def loss() -> Tensor:
        edges = embed_edges(torch.cat([bones.sum(1, keepdim=True) * x, bones @ x], -1).flatten(1, 2))
        inputs = torch.cat([over_edges(edges)[0], edges, embed_nodes(x.flatten(1, 2))], -1)
        return head(torch.cat([over_nodes(inputs)[0], inputs], -1)).mean()

    return layers, loss


class MstgcnBlock(AstgcnBlock):
    def spatial_attention(self, x: Tensor) -> Tensor:
        """One weight, so that the whole batch shares each polynomial."""
        return x.new_ones(1)


def mstgcn() -> Model:
    model, x = Astgcn(307, tuned=True), torch.rand(32, 307, 12, 1)
    model.blocks = nn.ModuleList(MstgcnBlock(307, channels, tuned=True) for channels in (1, 64))
    return model, lambda: model(x).abs().mean()


def three_components() -> Model:
    model, x = nn.Module(), torch.rand(3, 32, 307, 12, 1)
    model.parts, model.shares = nn.ModuleList(Astgcn(307, tuned=True) for _ in x), nn.Parameter(torch.rand(3, 1, 307, 12))
    return model, lambda: (torch.stack([part(own) for part, own in zip(model.parts, x)]) * model.shares).sum(0).abs().mean()


def step_ms(model: nn.Module, loss: Callable[[], Tensor]) -> float:
    optimizer, times = torch.optim.Adam(model.parameters(), 1e-5, fused=True), []
    for _ in range(6):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def main() -> None:
    device = "gpu" if torch.cuda.is_available() else "cpu"
    torch.set_default_device("cuda" if device == "gpu" else "cpu")
    command = ["cargo", "bench", "--quiet", "--bench", "layers", "--", device]
    ours = json.loads(subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True).stdout)
    models = {"gat": gat(), "attention_8": attention(32), "attention_128": attention(2), "pedestrians": pedestrians()}
    models |= {"structural_rnn": structural_rnn(), "mstgcn": mstgcn(), "three_components": three_components()}
    print(f"{'On the ' + device.upper():16}{'greenwave ms':>14}{'PyTorch ms':>12}{'Ratio':>8}")
    for name, model in models.items():
        theirs = step_ms(*model)
        print(f"{name:16}{ours[name]:14.1f}{theirs:12.1f}{ours[name] / theirs:8.2f}")


if __name__ == "__main__":
    main()

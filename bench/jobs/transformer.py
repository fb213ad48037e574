"""Training steps of a small transformer whose products are all `torch.einsum`."""

import time
from typing import Any

import torch
from torch.nn.functional import cross_entropy, gelu, layer_norm

BATCH, LENGTH, WIDTH, HEADS, LAYERS, WORDS, STEPS = 8, 128, 256, 4, 2, 1000, 30
torch.manual_seed(0)
parameters: list[Any] = []


def weight(*shape: int) -> Any:
    parameters.append((0.02 * torch.randn(shape)).requires_grad_())
    return parameters[-1]


embedding, positions = weight(WORDS, WIDTH), weight(LENGTH, WIDTH)
layers = [
    [weight(WIDTH, HEADS, WIDTH // HEADS) for _ in range(4)]
    + [weight(WIDTH, 4 * WIDTH), weight(4 * WIDTH, WIDTH)]
    for _ in range(LAYERS)
]
future = torch.full((LENGTH, LENGTH), -torch.inf).triu(1)


def predict(words: Any) -> Any:
    x = embedding[words] + positions
    for *projections, mix, up, down in layers:
        y = layer_norm(x, [WIDTH])
        q, k, v = (torch.einsum("bsd,dhe->bhse", y, each) for each in projections)
        scores = torch.einsum("bhse,bhte->bhst", q, k) * (WIDTH // HEADS) ** -0.5
        heads = torch.einsum("bhst,bhte->bhse", (scores + future).softmax(-1), v)
        x = x + torch.einsum("bhse,dhe->bsd", heads, mix)
        hidden = gelu(torch.einsum("bsd,df->bsf", layer_norm(x, [WIDTH]), up))
        x = x + torch.einsum("bsf,fd->bsd", hidden, down)
    return torch.einsum("bsd,wd->bsw", layer_norm(x, [WIDTH]), embedding)


text = torch.randint(WORDS, (BATCH, LENGTH + 1))
optimizer = torch.optim.AdamW(parameters, lr=1e-4)
start = time.perf_counter()
for _ in range(STEPS):
    loss = cross_entropy(predict(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(time.perf_counter() - start, loss.item())

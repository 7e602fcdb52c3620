"""Writes assets/samples/transformer.tflite: a small PyTorch transformer, trained here to sort eight digits.

It needs PyTorch and litert-torch, whose pins conflict with those of the other scripts, so give it an environment of
its own.
"""

# The type checker does not see PyTorch, so it knows nothing of the base class.
# mypy: allow-subclassing-any

from pathlib import Path

import litert_torch
import torch
from torch import nn

TARGET = Path(__file__).resolve().parent.parent / "assets" / "samples" / "transformer.tflite"
DIGITS = 10
LENGTH = 8
WIDTH = 32
HEADS = 4
LAYERS = 4
STEPS = 600
BATCH = 64


class Embeddings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.digits = nn.Embedding(DIGITS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))

    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        return self.digits(digits) + self.positions


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        weights = (query @ key.transpose(2, 3) / (WIDTH / HEADS) ** 0.5).softmax(-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.activation = nn.GELU()
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(self.activation(self.up(x)))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.attention = SelfAttention()
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = FeedForward()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = Embeddings()
        self.layers = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, digits: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.head(self.norm(self.layers(self.embeddings(digits))))
        return {"logits": logits, "sorted": logits.argmax(-1).int()}


def random_digits(count: int) -> torch.Tensor:
    return torch.randint(DIGITS, (count, LENGTH), dtype=torch.int32)


def train(model: Sorter) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=8e-3, total_steps=STEPS)
    for _ in range(STEPS):
        digits = random_digits(BATCH)
        logits = model(digits)["logits"]
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits.transpose(1, 2), digits.sort().values.long()).backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Sorter()
    train(model)
    converted = litert_torch.convert(model.eval(), sample_kwargs={"digits": random_digits(1)})
    converted.export(str(TARGET))
    trials = random_digits(200)
    right = sum(converted(digits=row[None].numpy())["sorted"][0].tolist() == sorted(row.tolist()) for row in trials)
    print(f"{TARGET.name} sorts {right} of {len(trials)} random rows")


if __name__ == "__main__":
    main()

"""Writes the transformer samples in assets/samples: a small PyTorch model, its int8 form, and a row to feed them.

The model is trained here to find the median of twelve digits, among which 0 is padding. Attention is told to pass over
the padding by a mask of the lowest float, as in BERT. Nothing is planted in the int8 form: ai-edge-quantizer's static
recipe erases that mask by itself.

It needs PyTorch, litert-torch and ai-edge-quantizer, whose pins conflict with those of the other scripts, so give it an
environment of its own.
"""

# The type checker does not see PyTorch, so it knows nothing of the base class.
# mypy: allow-subclassing-any

from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import calibrator, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils
from torch import nn

SAMPLES = Path(__file__).resolve().parent.parent / "assets" / "samples"
DIGITS = 10
PADDING = 0
LENGTH = 12
WIDTH = 32
HEADS = 4
LAYERS = 3
STEPS = 1200
BATCH = 64


class Embeddings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.digits = nn.Embedding(DIGITS, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(LENGTH, WIDTH))

    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        return self.digits(digits) + self.positions


class PaddingMask(nn.Module):
    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        return torch.where(digits[:, None, None, :] != PADDING, 0.0, torch.finfo(torch.float32).min)


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        weights = (query @ key.transpose(2, 3) / (WIDTH / HEADS) ** 0.5 + mask).softmax(-1)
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

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.attention_norm(x), mask)
        return x + self.mlp(self.mlp_norm(x))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Block() for _ in range(LAYERS))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.scores = nn.Linear(WIDTH, DIGITS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.scores(self.norm(x[:, 0]))


class MedianFinder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = Embeddings()
        self.mask = PaddingMask()
        self.encoder = Encoder()
        self.classifier = Classifier()

    def forward(self, digits: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"median": self.classifier(self.encoder(self.embeddings(digits), self.mask(digits)))}


def random_rows(count: int) -> torch.Tensor:
    """Each row has a share of padding of its own, anywhere but everywhere."""
    digits = torch.randint(1, DIGITS, (count, LENGTH), dtype=torch.int32)
    is_padding = torch.rand(count, LENGTH) < 0.7 * torch.rand(count, 1)
    is_padding[torch.arange(count), torch.randint(LENGTH, (count,))] = False
    return digits.masked_fill(is_padding, PADDING)


def medians(rows: torch.Tensor) -> torch.Tensor:
    """Of an even number of digits, the lower of the middle two."""
    return rows.float().masked_fill(rows == PADDING, torch.nan).nanmedian(1).values.long()


def train(model: MedianFinder) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=4e-3, total_steps=STEPS)
    for _ in range(STEPS):
        rows = random_rows(BATCH)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(rows)["median"], medians(rows)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()


def quantize(source: Path, target: Path) -> None:
    """Calibrate on the extremes of each tensor. The default, an average over the rows, would clip many of them."""
    rules = recipe_manager.RecipeManager()
    rules.load_quantization_recipe(recipe.static_wi8_ai8())
    calibration = calibrator.Calibrator(str(source), qsv_update_func=qsv_utils.min_max_update)
    calibration.calibrate({"serving_default": [{"digits": row[None].numpy()} for row in random_rows(100)]}, rules)
    ranges = calibration.get_model_qsvs()
    tool = quantizer.Quantizer(str(source), recipe.static_wi8_ai8())
    tool.quantize(ranges, enable_progress_report=False).export_model(str(target), overwrite=True)


def report_accuracy(path: Path, rows: torch.Tensor) -> None:
    runner = Interpreter(str(path)).get_signature_runner()
    answers = torch.tensor([runner(digits=row[None].numpy())["median"].argmax() for row in rows])
    is_right = (answers == medians(rows)).float()
    is_padded = (rows == PADDING).any(1)
    print(f"{path.name}: {is_right.mean():.1%} right, and {is_right[~is_padded].mean():.1%} of rows without padding")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = MedianFinder()
    train(model)
    in_float = SAMPLES / "transformer.tflite"
    in_int8 = SAMPLES / "transformer_int8.tflite"
    litert_torch.convert(model.eval(), sample_kwargs={"digits": random_rows(1)}).export(str(in_float))
    quantize(in_float, in_int8)
    np.savez(SAMPLES / "transformer_digits.npz", digits=np.array([[3, 1, 4, 1, 5, 9, 2, 0, 0, 0, 0, 0]], np.int32))
    trials = random_rows(1000)
    report_accuracy(in_float, trials)
    report_accuracy(in_int8, trials)


if __name__ == "__main__":
    main()

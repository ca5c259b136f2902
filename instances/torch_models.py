"""Small PyTorch models for the tests and the benchmark. They need the `torch` extra."""

import math

import torch
from torch import Tensor, nn


class Projection(nn.Module):
    """A linear layer whose weights are stored input by output, as GPT-2's are."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x.flatten(0, 1), self.weight).unflatten(0, x.shape[:2])


class Block(nn.Module):
    """One layer of GPT-2, with attention and GELU spelt out as the original has them."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attend, self.merge = Projection(width, 3 * width), Projection(width, width)
        self.expand, self.reduce = Projection(width, 4 * width), Projection(4 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, is_future: Tensor) -> Tensor:
        batch, length, width = x.shape
        parts = self.attend(self.norm1(x)).split(width, dim=2)
        query, key, value = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        scores = query @ key.transpose(2, 3) / math.sqrt(width / self.heads)
        weights = self.dropout(scores.masked_fill(is_future, -math.inf).softmax(-1))
        x = x + self.dropout(self.merge((weights @ value).transpose(1, 2).reshape(x.shape)))
        wide = self.expand(self.norm2(x))
        wide = 0.5 * wide * (1 + torch.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide.pow(3))))
        return x + self.dropout(self.reduce(wide))


class Gpt2(nn.Module):
    """GPT-2 without its head: tokens in, hidden states out."""

    def __init__(
        self, layers: int = 2, width: int = 128, length: int = 64, words: int = 256, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(length, width)
        self.blocks = nn.ModuleList(Block(width, max(1, width // 64), dropout) for _ in range(layers))
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = torch.arange(tokens.shape[1])
        x = self.dropout(self.words(tokens) + self.positions(positions))
        is_future = positions[None, :] > positions[:, None]
        for block in self.blocks:
            x = block(x, is_future)
        return self.norm(x)


def next_word_loss(model: Gpt2, tokens: Tensor) -> Tensor:
    """The loss of a head that shares the embedding's weights."""
    logits = model(tokens[:, :-1]) @ model.words.weight.T
    return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


class Residual(nn.Module):
    """A ResNet's basic block, with dropout. It works in place wherever it can."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            nn.Dropout(0.1),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.layers(x)
        y += x
        return y.relu_()


class Cnn(nn.Module):
    """A residual network that sorts images into ten classes."""

    def __init__(self, layers: int = 3, channels: int = 16) -> None:
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, channels, 3, padding=1), nn.Linear(channels, 10)
        self.blocks = nn.ModuleList(Residual(channels) for _ in range(layers))

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean((2, 3)))


def class_loss(model: Cnn, images: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(model(images), labels)

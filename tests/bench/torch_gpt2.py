#!/usr/bin/env python3
"""Times a step of train_gpt's model, at GPT-2's size, in PyTorch. It takes the flags of torch_resnet.py."""

import torch
from torch import nn
from torch_resnet import main

TOKENS, WIDTH, HEADS, CONTEXT = 50257, 768, 12, 1024


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.output = nn.Linear(WIDTH, WIDTH)
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        heads = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in self.project(x).chunk(3, -1))
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.think(x)


class Gpt(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.tokens, self.places = nn.Embedding(TOKENS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        blocks = (Block() for _ in range(layers))
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS))

    def forward(self, tokens):
        return self.layers(self.tokens(tokens) + self.places.weight[: tokens.shape[1]]).flatten(0, 1)


def text_training(net, args, _layout):
    adam = torch.optim.AdamW(net.parameters(), fused=True, capturable=args.cuda_graph)
    tokens = torch.randint(TOKENS, (args.batch_size, args.size), device=args.device)

    def update():
        nn.utils.clip_grad_norm_(net.parameters(), 1)
        adam.step()

    return tokens, tokens.roll(-1, 1).flatten(), update


if __name__ == "__main__":
    main(Gpt, batch_size=16, size=CONTEXT, layers=12, training=text_training)

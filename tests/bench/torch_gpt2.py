#!/usr/bin/env python3
"""Times a step of train_gpt's model, at GPT-2's size, in PyTorch. It takes the flags of torch_resnet.py."""

import torch
from torch import nn
from torch_block import Block
from torch_resnet import main

TOKENS, WIDTH, HEADS, CONTEXT = 50257, 768, 12, 1024


class Gpt(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.tokens, self.places = nn.Embedding(TOKENS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        blocks = (Block(WIDTH, HEADS) for _ in range(layers))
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

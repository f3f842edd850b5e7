"""AdamW by torch's function. Its class of that name imports the compiler, which takes a second and 70 MB."""

import torch
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, weights: list[torch.Tensor], decay: float, second_beta: float = 0.999) -> None:
        self.weights = weights
        self.decay = decay
        self.second_beta = second_beta
        self.means = [torch.zeros_like(each) for each in weights]
        self.squares = [torch.zeros_like(each) for each in weights]
        self.steps = [torch.zeros(()) for _ in weights]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the weights' gradients, and clear them."""
        gradients = [each.grad for each in self.weights if each.grad is not None]
        adamw(
            self.weights,
            gradients,
            self.means,
            self.squares,
            max_exp_avg_sqs=[],
            state_steps=self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=self.second_beta,
            lr=rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for each in self.weights:
            each.grad = None

import torch

from kalah_env import BatchEnv
from kalah_train import Trainer


class Stepper(Trainer):
    saved = ("network",)

    def __init__(self, config):
        super().__init__(config)
        self.network = torch.nn.Linear(2 * config.pits + 2, config.pits)
        self.env = BatchEnv(1000, config.rules)

    def iterate(self, fraction):
        for _ in range(100):
            self.env.step(self.env.sample_actions())
        return 100_000, {}

    def policy(self):
        return self.network

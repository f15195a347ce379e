"""Train a small convolutional network in plain PyTorch, and keep its best epoch on the validation cases."""

import argparse

import pandas as pd
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import to_tensor

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--lr", type=float, default=0.003)
args = parser.parse_args()
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class Images(Dataset):
    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows.iloc[index]
        return to_tensor(Image.open(f"images/{row['file']}").convert("RGB")), row["label"]


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(4, outputs), nn.ReLU())


@torch.no_grad()
def predict(rows: pd.DataFrame) -> torch.Tensor:
    model.eval()
    return torch.cat([model(images.to(device)).cpu() for images, _ in DataLoader(Images(rows), batch_size=64)])


table = pd.read_csv("labels.csv")
train, val, test = (table[table["split"] == split] for split in ("train", "val", "test"))
head = nn.Linear(64 * 4 * 4, train["label"].nunique())
model = nn.Sequential(block(3, 16), block(16, 32), block(32, 64), nn.AdaptiveAvgPool2d(4), nn.Flatten(), head)
optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=args.lr)

best = float("inf")
for epoch in range(args.epochs):
    model.train()
    for images, labels in DataLoader(Images(train), batch_size=32, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()
    loss = nn.functional.cross_entropy(predict(val), torch.tensor(val["label"].tolist())).item()
    print(f"epoch {epoch + 1}: validation loss {loss:.3f}")
    if loss < best:
        best = loss
        torch.save(model.state_dict(), "best.pt")

model.load_state_dict(torch.load("best.pt"))
print(f"test accuracy {(predict(test).argmax(1).numpy() == test['label']).mean():.3f}")

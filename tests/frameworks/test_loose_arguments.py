"""Arguments that PyTorch takes and MindSpore does not, where the call gives no sign of them."""

from tests.helpers.programs import assert_same
from tests.helpers.scripts import assert_prints_same


def test_numpys_keywords_in_any_mixture():
    assert_same("""
        def reduce(x):
            return x.mean(axis=1, keepdim=True), x.sum(1, keepdims=True), (x > 0).any(axis=1, keepdims=True)
        def main(x):
            hidden = {"reduce": reduce}["reduce"]
            return hidden(x), x.mean(dim=0, keepdims=True)
    """)


def test_a_tensor_that_is_annotated_as_a_number():
    assert_same("""
        def split(states: int, heads: float = 2):
            return states.view(states.size()[:-1] + (heads, -1)).size(1), heads.real
        def main(x):
            return {"split": split}["split"](x)
    """)


def test_sizes_from_a_file_of_settings(tmp_path):
    files = {
        "net.py": """
            import torch.nn as nn
            import torch.nn.functional as F
            class Net(nn.Module):
                def __init__(self, config, stride: int):
                    super().__init__()
                    self.first = nn.Conv2d(2, 2, config["kernel"])
                    self.second = nn.Conv2d(2, 2, 1, stride)
                    self.window = config["window"]
                def forward(self, x):
                    return F.max_pool2d(self.second(self.first(x)), self.window, self.window)
        """,
        "main.py": """
            import json
            import torch
            from net import Net
            config = json.loads('{"kernel": [3, 1], "stride": [2, 1], "window": [1, 2]}')
            print(tuple(Net(config, config["stride"])(torch.ones(1, 2, 9, 8)).shape))
        """,
    }
    assert_prints_same(tmp_path, files)

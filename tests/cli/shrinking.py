"""Nets to shrink, and budgets that they meet only by recomputing."""

import random
import re

from program import answer

BARE = ("--context", 0)


def operator(kind, inputs, outputs, **arguments):
    fields = [f'input: "{name}"' for name in inputs.split()]
    fields += [f'output: "{name}"' for name in outputs.split()] + [f'type: "{kind}"']
    for name, value in arguments.items():
        if isinstance(value, list):
            text = " ".join(f"ints: {item}" for item in value)
        else:
            text = f"{'f' if isinstance(value, float) else 'i'}: {value}"
        fields.append(f'arg {{ name: "{name}" {text} }}')
    return f"op {{ {' '.join(fields)} }}\n"


def operators(text):
    """Those of a net that ophunt wrote as text, each as {field: [values]} and its whole text."""
    found = []
    for body in re.findall(r"^op \{\n(.*?)^\}", text, re.S | re.M):
        fields = {"input": [], "output": [], "control_input": [], "text": body}
        for name, value in re.findall(r'^  (\w+): "(.*)"', body, re.M):
            fields.setdefault(name, []).append(value)
        found.append({**fields, "type": fields["type"][0]})
    return found


class RandomNet:
    """A forward net with a loss: branches, writes in place, statistics, dropout, shared weights."""

    CHANNELS, SHAPE = 4, (16, 4, 40, 40)

    def __init__(self, seed, layers=30):
        self.random, self.net, self.init, self.count = random.Random(seed), "", "", 0
        self.filters, self.values = [], ["data"]
        self.values.append(self.conv("data"))
        kinds = [self.conv, self.conv, self.norm, self.activation, self.sum, self.product]
        kinds += [self.dropout, self.concat, self.pool]
        for _ in range(layers):
            self.values.append(self.random.choice(kinds)(self.values[-1]))
        self.net += operator("AveragePool", self.values[-1], "pooled", kernel=20, stride=20)
        weights = f"{self.weight(3, 4 * self.CHANNELS)} {self.weight(3)}"
        self.net += operator("FC", f"pooled {weights}", "scores")
        self.net += operator("SoftmaxWithLoss", "scores label", "prob loss")
        self.net += operator("Accuracy", "prob label", "accuracy")

    def write(self, folder):
        (folder / "net.pbtxt").write_text('name: "random"\n' + self.net)
        (folder / "init_net.pbtxt").write_text(self.init)
        shape = "x".join(map(str, self.SHAPE))
        (folder / "input.txt").write_text(f"data={shape}\nlabel={self.SHAPE[0]}:int32\n")
        return folder / "net.pbtxt"

    def name(self):
        self.count += 1
        return f"b{self.count}"

    def weight(self, *shape):
        name = self.name()
        low = -0.3 if len(shape) > 1 else 0.5
        self.init += operator("UniformFill", "", name, shape=list(shape), min=low, max=low + 0.6)
        return name

    def add(self, kind, inputs, more="", **arguments):
        output = self.name()
        self.net += operator(kind, inputs, f"{output} {more}", **arguments)
        return output

    def earlier(self):
        return self.random.choice(self.values[1:][-8:])

    def conv(self, x):
        if not self.filters or self.random.random() < 0.8:
            self.filters.append(self.weight(self.CHANNELS, self.CHANNELS, 1, 1))
        y = self.add("Conv", f"{x} {self.random.choice(self.filters[-2:])}", kernel=1)
        if self.random.random() < 0.5:
            self.net += operator("Relu", y, y)
        return y

    def norm(self, x):
        scale, bias, mean, variance = (self.weight(self.CHANNELS) for _ in range(4))
        more = f"{mean} {variance} {self.name()} {self.name()}"
        return self.add("SpatialBN", f"{x} {scale} {bias} {mean} {variance}", more, is_test=0)

    def activation(self, x):
        return self.add(self.random.choice(["Relu", "Sigmoid", "Tanh", "Elu"]), x)

    def sum(self, x):
        return self.add("Sum", f"{self.activation(x)} {self.earlier()}")

    def product(self, x):
        return self.add("Mul", f"{x} {self.add('Sigmoid', self.earlier())}")

    def dropout(self, x):
        return self.add("Dropout", x, self.name(), ratio=0.25, is_test=0)

    def concat(self, x):
        wide = self.add("Concat", f"{self.activation(x)} {self.earlier()}", self.name())
        weight = self.weight(self.CHANNELS, 2 * self.CHANNELS, 1, 1)
        return self.add("Conv", f"{wide} {weight}", kernel=1)

    def pool(self, x):
        return self.add("MaxPool", x, kernel=3, pad=1)


def shrink_hard(net, output, *options, share=0.0):
    """To the lowest budget that can be met, or that share of the way up to what the net needs."""
    lowest = answer("shrink", net, *options, *BARE, "--memory", 1024, "-o", output, status=1)
    low, high = lowest["after"]["device_bytes"], lowest["before"]["device_bytes"]
    memory = int((low + share * (high - low)) / 0.9) + 16
    result = answer("shrink", net, *options, *BARE, "--memory", memory, "-o", output, status=0)
    assert result["verdict"] == "fits"
    return result

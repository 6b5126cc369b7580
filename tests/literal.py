"""The graph LSTM layer as its equations are written: a product for each gate, subset and step."""

import torch


def literal_layer(cell, attention, x):
    """H, from the weights of the fused modules. x is (time, batch, joints, inputs)."""

    def by_gate_and_subset(layer):
        return [gate.chunk(3, dim=1) for gate in layer.weight.chunk(4)]

    def convolve(signal, weights):
        return sum(a @ signal @ w.T for a, w in zip(cell.subsets, weights, strict=True))

    from_x, from_r = by_gate_and_subset(cell.from_input), by_gate_and_subset(cell.from_state)
    biases = cell.from_input.bias.chunk(4)
    r = c = x.new_zeros(*x.shape[1:3], cell.width)
    outputs = []
    for x_t in x:
        i, f, o, u = (convolve(x_t, from_x[gate]) + convolve(r, from_r[gate]) + biases[gate] for gate in range(4))
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(u)
        r = torch.sigmoid(o) * torch.tanh(c)
        q = torch.relu((r @ attention.query.weight.T).sum(dim=1, keepdim=True))
        inner = r @ attention.from_joint.weight.T + q @ attention.from_query.weight.T + attention.from_query.bias
        a = torch.sigmoid(torch.tanh(inner) @ attention.score.weight.T + attention.score.bias)
        outputs.append((1 + a) * r)
    return torch.stack(outputs)

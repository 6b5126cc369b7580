import pytest
import torch
from literal import literal_layer

from shoal.nets import SBGCLSTM
from shoal.nets.fuzzy import FuzzyHead, kernel_clusters
from shoal.nets.graph import Graph, GraphLSTM, JointAttention

BONES = [(0, 1), (1, 2), (2, 3), (2, 4)]  # joint 2 is the centre


def test_the_subsets_are_self_nearer_and_farther_under_the_full_graphs_degrees():
    own, nearer, farther = Graph(5, BONES).subsets()
    assert own[2, 2] == pytest.approx(1 / 4)
    assert nearer[1].tolist() == pytest.approx([0, 0, 12**-0.5, 0, 0])
    assert farther[1].tolist() == pytest.approx([6**-0.5, 0, 0, 0, 0])


def test_the_fused_cell_gives_the_outputs_and_gradients_of_the_equations():
    torch.manual_seed(0)
    cell, attention = GraphLSTM(Graph(5, BONES).subsets(), 6, 8).double(), JointAttention(8, 5).double()
    x = torch.randn(7, 3, 5, 6, dtype=torch.float64, requires_grad=True)
    states = cell(x)
    results = [(1 + attention(states)) * states, literal_layer(cell, attention, x)]
    inputs = [x, *cell.parameters(), *attention.parameters()]
    torch.testing.assert_close(*[(h, torch.autograd.grad(h.sin().sum(), inputs)) for h in results])


@pytest.fixture
def net():
    torch.manual_seed(0)
    return SBGCLSTM(5, BONES, channels=3, classes=4, width=8, dropout=0).eval()


def test_each_layer_halves_time_and_the_answer_is_read_at_the_last_step(net):
    x = torch.randn(2, 16, 5, 3)
    reading = net.read(x)
    assert [tuple(a.shape) for a in reading.attention] == [(8, 2, 5), (4, 2, 5), (2, 2, 5)]
    both = [head(features[-1]).softmax(-1) for head, features in zip(net.heads, reading.features, strict=True)]
    torch.testing.assert_close(net(x), sum(both) / 2)
    assert net(x[:, :1]).shape == (2, 4)


def test_the_loss_has_its_four_terms(net):
    x, label = torch.randn(1, 16, 5, 3), torch.tensor([2])
    reading = net.read(x)
    entropy = -net.logits(reading.features).log_softmax(-1)[..., 2].sum()
    spread = sum((1 - a[:, 0, n].mean()) ** 2 for a in reading.attention for n in range(5))
    focus = sum(sum(step.sum() ** 2 for step in a) / len(a) for a in reading.attention)
    torch.testing.assert_close(net.loss(x, label), entropy + 0.01 * spread + 0.001 * focus)


def test_kernel_clustering_finds_separate_groups():
    torch.manual_seed(0)
    truth = torch.tensor([[-4.0, 0], [0, 5], [4, 0]])
    centres, memberships = kernel_clusters(truth.repeat(40, 1) + 0.4 * torch.randn(120, 2), 3)
    torch.testing.assert_close(centres[centres[:, 0].argsort()], truth, atol=0.25, rtol=0)
    torch.testing.assert_close(memberships.sum(0), torch.ones(120))


def test_starting_the_rules_keeps_the_answers_and_lets_the_rules_part():
    torch.manual_seed(0)
    head, x = FuzzyHead(8, classes=3, rules=4), torch.randn(60, 8)
    before = head(x)
    head.start_rules(x)
    torch.testing.assert_close(head(x), before)
    head(x).sin().sum().backward()
    assert not torch.allclose(head.weights.grad[0], head.weights.grad[1])

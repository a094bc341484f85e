from ._ensemble import MLPEnsemble as MLPEnsemble
from ._kan import KAN as KAN
from ._kan_layer import KANLayer as KANLayer
from ._mlp import MLP as MLP
from ._perceptron import Perceptron as Perceptron
from ._rbf import RBF as RBF
from ._storable import Storable as Storable

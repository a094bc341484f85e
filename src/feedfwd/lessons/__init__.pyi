from ._kan import kan as kan
from ._lesson import Lesson as Lesson
from ._mlp import mlp as mlp
from ._perceptron import perceptron as perceptron
from ._rbf import rbf as rbf
from ._xor import xor as xor

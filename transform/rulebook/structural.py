"""Every name of PyTorch's, and every helper, that the engine itself knows.

They are here because the shape of a program depends on them, not because they map to something. All else is data
under rules/, and a test keeps other such names out of the engine.
"""

from types import MappingProxyType
from typing import Final

PYTORCH: Final = "torch"
TORCHVISION: Final = "torchvision"
TENSOR: Final = "torch.Tensor"
SIZE: Final = "torch.Size"
DEVICE: Final = "torch.device"
MODULE: Final = "torch.nn.Module"
BUFFER: Final = "torch.nn.Buffer"
SCRIPT_MODULE: Final = "torch.jit.RecursiveScriptModule"
#: Runs its children in their order.
SEQUENTIAL: Final = "torch.nn.Sequential"
#: Holds children that the author's own loop runs.
MODULE_LIST: Final = "torch.nn.ModuleList"
#: The other class whose `forward` is given tensors.
FUNCTION: Final = "torch.autograd.Function"

#: The device whose tensors have no values.
META: Final = "meta"
#: The module of helpers that converted code imports.
SUPPORT: Final = "ms_support"


class Member:
    """Members of PyTorch's classes."""

    # What a module is made of.
    FORWARD: Final = "forward"
    TRAIN: Final = "train"
    TRAINING: Final = "training"
    REGISTER_BUFFER: Final = "register_buffer"
    FORWARD_HOOK: Final = "register_forward_hook"
    CHILDREN: Final = "_modules"
    WEIGHT: Final = "weight"
    BIAS: Final = "bias"
    # What a training step is made of.
    ZERO_GRAD: Final = "zero_grad"
    BACKWARD: Final = "backward"
    STEP: Final = "step"
    CHOOSE_WEIGHTS: Final = ("requires_grad", "requires_grad_", "add_param_group")
    # A tensor's memory, its shape and its place.
    DATA: Final = "data"
    SHAPE: Final = "shape"
    TO: Final = "to"
    #: Of the tuples that `max`, `sort` and their kin give, in order.
    RESULT_FIELDS: Final = ("values", "indices")
    # Their arguments, or the use of their result, tell a tensor's method from another type's.
    SIZE: Final = "size"
    NEW: Final = "new"
    REPEAT: Final = "repeat"


class Keyword:
    """Parameters that mean the same in every API that has them."""

    OUT: Final = "out"
    REQUIRES_GRAD: Final = "requires_grad"
    DTYPE: Final = "dtype"
    DEVICE: Final = "device"
    FRAMEWORK: Final = "framework"
    INPLACE: Final = "inplace"
    CREATE_GRAPH: Final = "create_graph"
    #: The values of a new tensor, as against its sizes.
    DATA: Final = "data"
    #: What a layer is called on, in order.
    LAYER_INPUTS: Final = ("input", "target")
    #: That of `train`.
    MODE: Final = "mode"
    #: PyTorch's built-in functions accept NumPy's names too.
    FROM_NUMPY: Final = MappingProxyType(
        {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}
    )


class Native:
    """What the structural rewrites write of MindSpore's own."""

    CONSTRUCT: Final = "construct"
    SET_TRAIN: Final = "set_train"
    NAME_WEIGHTS: Final = "update_parameters_name"
    SET_DATA: Final = "set_data"
    OPTIMIZER_WEIGHTS: Final = "parameters"
    VALUE_AND_GRAD: Final = "ms.value_and_grad"
    #: What MindSpore's tutorials call its result.
    GRADIENT_FUNCTION: Final = "grad_fn"
    AS_TENSOR: Final = "ms.tensor"
    TENSOR: Final = "ms.Tensor"


class Helper:
    """Helpers that no rule names, since they stand for a statement or an operator and not for an API."""

    # Gaps, and receivers of unknown kind.
    TODO: Final = "todo"
    PATTERN: Final = "pattern"
    BOUND_METHOD: Final = "bound_method"
    # What does nothing, and is left out where it can be.
    NEVER: Final = "never"
    NOTHING: Final = "nothing"
    NO_EFFECT: Final = "no_effect"
    SAME_FUNCTION: Final = "same_function"
    # Cells.
    IS_TRAINING: Final = "is_training"
    FOLLOWS_PARENT_MODE: Final = "follows_parent_mode"
    ASSIGNABLE_BUFFERS: Final = "assignable_buffers"
    FORWARDS_ATTRIBUTES: Final = "forwards_attributes"
    KEEPS_KEYS: Final = "keeps_keys"
    UNRESERVED: Final = "unreserved"
    SET_CHILD: Final = "set_child"
    SET_BUFFER: Final = "set_buffer"
    CLASS_NAME: Final = "class_name"
    CLASS_TEXT: Final = "class_text"
    TWIN: Final = "_Twin"
    FAMILY: Final = "_Family"
    # What is asked or told by a text.
    AS_TEXT: Final = "as_text"
    AS_IF_INSTALLED: Final = "as_if_installed"
    SAFE_OPEN: Final = "safe_open"
    ON_META: Final = "on_meta"
    # Writes.
    WRITE_OUT: Final = "write_out"
    SET_ALL: Final = "set_all"
    ITEMS_OF: Final = "items_of"
    LINKED: Final = "linked"
    SHARED: Final = "shared"
    DETACHED_STATE: Final = "detached_state"
    DATA_OF: Final = "data_of"
    DETACHED: Final = "detached"
    UNSHARED: Final = "Unshared"
    IADD: Final = "iadd"
    ISUB: Final = "isub"
    IMUL: Final = "imul"
    ITRUEDIV: Final = "itruediv"
    IFLOORDIV: Final = "ifloordiv"
    IMOD: Final = "imod"
    IPOW: Final = "ipow"
    IAND: Final = "iand"
    IOR: Final = "ior"
    IXOR: Final = "ixor"
    # Operands.
    ADJUSTED_OPERATORS: Final = "adjusted_operators"
    PLAIN_NUMBER: Final = "plain_number"
    PLAIN_INDEX: Final = "plain_index"
    STEPPED: Final = "stepped"
    BITWISE_NOT: Final = "bitwise_not"
    FORMAT_TEXT: Final = "format_text"
    IN_DEFAULT_DTYPE: Final = "in_default_dtype"
    # Gradients.
    FUNCTION: Final = "Function"
    RECORD_GRADIENTS: Final = "record_gradients"
    REQUIRES_GRAD: Final = "requires_grad_"
    SET_REQUIRES_GRAD: Final = "set_requires_grad"
    ABSOLUTE: Final = "absolute"
    SHAPE_OF: Final = "shape_of"
    # What concerns the whole running program.
    DEVICE_SETUP: Final = "device_setup"
    RECORD_SECOND_ORDER: Final = "record_second_order"
    WIDEN_BFLOAT16: Final = "widen_bfloat16"
    KEEP_NANS: Final = "keep_nans"
    ALLOW_EMPTY_TENSORS: Final = "allow_empty_tensors"
    SAVE_BUFFERS: Final = "save_buffers"
    ALLOW_PICKLING: Final = "allow_pickling"
    SPARE_NUMPY_DRAWS: Final = "spare_numpy_draws"
    RAISE_ERRORS_AT_ONCE: Final = "raise_errors_at_once"
    RUNTIME_ERROR: Final = "runtime_error"
    # What the helpers that follow from the rules are made with.
    CALLER: Final = "_caller"
    GETTER: Final = "_getter"
    INHERITED: Final = "_Inherited"
    METHOD: Final = "_method"
    PROXY: Final = "_proxy"
    NAMESPACE: Final = "_names"
    SETTINGS: Final = "backend_settings"
    STANDS_FOR: Final = "_stands_for"
    IMPORTER: Final = "importer"

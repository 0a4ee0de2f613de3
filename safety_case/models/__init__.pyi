from .checkpoints.discovery import (
    CheckpointFile as CheckpointFile,
    epoch_in_name as epoch_in_name,
    epochs_in_names as epochs_in_names,
    find_checkpoints as find_checkpoints,
    later_run as later_run,
    steps_in_names as steps_in_names,
)
from .checkpoints.weights import (
    load_weights as load_weights,
    saved_digest as saved_digest,
    weights_digest as weights_digest,
)
from .devices import (
    device_name as device_name,
    first_usable as first_usable,
    holds_values as holds_values,
    instruction_sets as instruction_sets,
    keep_freed_memory as keep_freed_memory,
    resolve_devices as resolve_devices,
    return_freed_memory as return_freed_memory,
    usable as usable,
    with_float64 as with_float64,
)
from .factory import build_model as build_model
from .identity import (
    ModelFile as ModelFile,
    code_digest as code_digest,
    dependency_digests as dependency_digests,
    model_digest as model_digest,
    require_onnx as require_onnx,
    supervisor_dependencies as supervisor_dependencies,
)
from .normalisation import Normalisation as Normalisation, unit_scale as unit_scale
from .precision import (
    exact_arithmetic as exact_arithmetic,
    repeatable_gradients as repeatable_gradients,
)
from .preprocessors import Preprocessor as Preprocessor, find_preprocessor as find_preprocessor
from .returned import (
    as_rows as as_rows,
    described as described,
    each_tensor as each_tensor,
    logits_key as logits_key,
    named_outputs as named_outputs,
    tensors_in as tensors_in,
    two_classes as two_classes,
    widest as widest,
)
from .rounding import (
    ANY_DEVICE as ANY_DEVICE,
    JUMPING as JUMPING,
    Values as Values,
    outputs_differ as outputs_differ,
    scores_differ as scores_differ,
)
from .runtimes import file_runtime as file_runtime
from .runtimes.base import (
    FileRuntime as FileRuntime,
    Interior as Interior,
    Raw as Raw,
    Read as Read,
    Runtime as Runtime,
    unheard as unheard,
)
from .runtimes.copying import device_of as device_of
from .runtimes.fusion import Rewrite as Rewrite, rewritten as rewritten
from .runtimes.module import ModuleRuntime as ModuleRuntime
from .runtimes.onnx_file import (
    OnnxFile as OnnxFile,
    Session as Session,
    provider_device as provider_device,
)
from .runtimes.onnx_graph import ancestors as ancestors
from .runtimes.torch_file import TorchFile as TorchFile
from .training.journal import Destination as Destination
from .training.run import TrainingData as TrainingData, train_model as train_model

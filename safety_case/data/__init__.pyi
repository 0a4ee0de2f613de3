from .images.decoding import Preparation as Preparation, Reuse as Reuse, reading as reading
from .images.depth import deep_file as deep_file
from .images.image_set import ImageSet as ImageSet, Pixels as Pixels
from .images.pictures import (
    Picture as Picture,
    PixelRange as PixelRange,
    fingerprint as fingerprint,
    opened as opened,
    pixel_kind as pixel_kind,
    to_bytes as to_bytes,
    to_pil as to_pil,
    upright as upright,
    usual_range as usual_range,
)
from .images.preprocessing import (
    Transform as Transform,
    describe_steps as describe_steps,
    filled as filled,
    finish as finish,
    fit as fit,
    margins as margins,
    prepare as prepare,
)
from .images.reader import Reader as Reader, on_all_cores as on_all_cores
from .images.store import make_cache as make_cache, writing_cache as writing_cache
from .labels.annotations import ImageFinder as ImageFinder, object_rows as object_rows
from .labels.attributes import (
    columns_in_masks as columns_in_masks,
    object_columns as object_columns,
)
from .labels.box_files import read_boxes as read_boxes
from .labels.box_json import CocoResults as CocoResults, read_coco_results as read_coco_results
from .labels.class_files import read_classes as read_classes
from .labels.classes import better_reading as better_reading, other_readings as other_readings
from .labels.label_files import (
    BoxLabels as BoxLabels,
    BoxTable as BoxTable,
    box_table as box_table,
    class_names as class_names,
    files_in as files_in,
    list_scenes as list_scenes,
    matched as matched,
    stem as stem,
    unused as unused,
)
from .overlap import find_overlaps as find_overlaps
from .records import (
    MEASURES as MEASURES,
    Mask as Mask,
    Names as Names,
    Overlap as Overlap,
    Part as Part,
    SampleSet as SampleSet,
    Scenes as Scenes,
    SetSize as SetSize,
    Tallies as Tallies,
    TrainingLog as TrainingLog,
    Unjudged as Unjudged,
    among as among,
    measures_of as measures_of,
    texts as texts,
)
from .repeats import split_names as split_names
from .selection import SetProblems as SetProblems
from .sets import ListedSets as ListedSets, OpenedSets as OpenedSets, check_sources as check_sources
from .sources.folders import FileReader as FileReader, list_images as list_images
from .sources.synthetic import CorruptedReader as CorruptedReader
from .splits import (
    condition_masks as condition_masks,
    copy_masks as copy_masks,
    draw_lots as draw_lots,
    rows_of as rows_of,
    split_masks as split_masks,
)
from .tables.delimited import (
    delimited_parts as delimited_parts,
    not_a_table as not_a_table,
    stripped as stripped,
)
from .tables.score_columns import (
    Coded as Coded,
    plain_class as plain_class,
    plain_group as plain_group,
)
from .tables.score_table import ScoreTable as ScoreTable, SetRows as SetRows
from .tables.table import Table as Table
from .tables.training_log import read_training_log as read_training_log

"""Threads, memory and progress bars, as every stage uses them."""

from .jobs import job as job
from .jobs import progress_bar as progress_bar
from .jobs import reporting_job as reporting_job
from .memory import available_memory as available_memory
from .memory import batches as batches
from .memory import require_memory as require_memory
from .memory import zeros as zeros
from .threads import map_blas as map_blas
from .threads import map_in_threads as map_in_threads
from .threads import serial_blas as serial_blas
from .threads import thread_count as thread_count

from .job import Job as Job
from .job import Learn as Learn
from .job import Step as Step
from .job_file import load_job as load_job
from .job_file import save_job as save_job
from .report import Report as Report
from .run import run_job as run_job
from .run import write_task as write_task

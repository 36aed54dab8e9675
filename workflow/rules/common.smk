from physfeed.startup import importing

with importing():
    from physfeed.errors import PhysfeedError
    from physfeed.study import workflow as wiring
    from physfeed.study.demand import Demand
    from physfeed.study.tasks import LOGS, STAGES


def or_exit(function, *arguments):
    try:
        return function(*arguments)
    except PhysfeedError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


SETTINGS = workflow.config_settings
PLAN = or_exit(wiring.plan_study, SETTINGS.configfiles, SETTINGS.config)
PYTHON = wiring.task_command()
RUN_TASK = "{params.python} {params.task:q} 2>&1 | tee {log:q}"
ENVIRONMENT = "../envs/shell.yaml"

# With `--cores 8` on two cores, Snakemake would run eight jobs that slow each other down.
CORES = wiring.usable_cores()
if "cpus" not in workflow.global_resources:
    workflow.register_resource("cpus", CORES)


resource_scopes:
    cpus="local",


wildcard_constraints:
    key="[0-9a-f]{16}",


def inputs_of(stage):
    # Keys in the paths say what is stale, so timestamps never should.
    return lambda wildcards: list(map(ancient, wiring.inputs_of(PLAN.tasks[stage][wildcards.key])))


def from_task(stage, attribute):
    return lambda wildcards: getattr(PLAN.tasks[stage][wildcards.key], attribute)


def cores_for(wildcards, threads):
    return min(threads, CORES)


def demand_of(stage, wildcards):
    return PLAN.tasks[stage][wildcards.key].demand or Demand()


def megabytes(stage):
    return lambda wildcards, attempt: demand_of(stage, wildcards).megabytes(attempt)


def minutes(stage):
    return lambda wildcards, attempt: demand_of(stage, wildcards).minutes(attempt)


def gpus(wildcards):
    return demand_of("fit", wildcards).gpus or None

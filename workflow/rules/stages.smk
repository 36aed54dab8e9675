rule generate:
    output:
        temp(directory(STAGES["generate"].watched)),
    log:
        LOGS / "generate/{key}.log",
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
        mem_mb=megabytes("generate"),
        runtime=minutes("generate"),
    params:
        python=PYTHON,
        task=from_task("generate", "file"),
        label=from_task("generate", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule merge:
    input:
        inputs_of("merge"),
    output:
        STAGES["merge"].watched,
    log:
        LOGS / "merge/{key}.log",
    priority: 3
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
    params:
        python=PYTHON,
        task=from_task("merge", "file"),
        label=from_task("merge", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule gate:
    input:
        inputs_of("gate"),
    output:
        STAGES["gate"].watched,
    log:
        LOGS / "gate/{key}.log",
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
        mem_mb=megabytes("gate"),
        runtime=minutes("gate"),
    params:
        python=PYTHON,
        task=from_task("gate", "file"),
        label=from_task("gate", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule fit:
    input:
        inputs_of("fit"),
    output:
        STAGES["fit"].watched,
    log:
        LOGS / "fit/{key}.log",
    priority: 0
    conda:
        ENVIRONMENT
    threads: from_task("fit", "threads")
    resources:
        cpus=cores_for,
        mem_mb=megabytes("fit"),
        runtime=minutes("fit"),
        gpu=gpus,
    params:
        python=PYTHON,
        task=from_task("fit", "file"),
        label=from_task("fit", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule score:
    input:
        inputs_of("score"),
    output:
        STAGES["score"].watched,
    log:
        LOGS / "score/{key}.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
        mem_mb=megabytes("score"),
        runtime=minutes("score"),
    params:
        python=PYTHON,
        task=from_task("score", "file"),
        label=from_task("score", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule analyse:
    input:
        inputs_of("analyse"),
    output:
        STAGES["analyse"].watched,
    log:
        LOGS / "analyse/{key}.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
        mem_mb=megabytes("analyse"),
        runtime=minutes("analyse"),
    params:
        python=PYTHON,
        task=from_task("analyse", "file"),
        label=from_task("analyse", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule link:
    input:
        inputs_of("link"),
    output:
        STAGES["link"].watched,
    log:
        LOGS / "link/{key}.log",
    priority: 4
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        cpus=1,
    params:
        python=PYTHON,
        task=from_task("link", "file"),
        label=from_task("link", "label"),
    message:
        "{params.label}"
    shell:
        RUN_TASK


rule page:
    input:
        [ancient(file) for file in wiring.inputs_of(PLAN.page)],
    output:
        PLAN.page.watched,
        wiring.report_files(PLAN),
    log:
        PLAN.page.file.with_suffix(".log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        python=PYTHON,
        task=PLAN.page.file,
        label=PLAN.page.label,
    message:
        "{params.label}"
    shell:
        RUN_TASK

# Targets have no output of their own. Otherwise an old report could hide a failed gate.


rule report:
    default_target: True
    input:
        wiring.files_for(PLAN, "report"),


rule evaluate:
    input:
        wiring.files_for(PLAN, "evaluate"),


rule train:
    input:
        wiring.files_for(PLAN, "train"),


rule gates:
    input:
        wiring.files_for(PLAN, "gates"),


rule datasets:
    input:
        wiring.files_for(PLAN, "datasets"),

"""The settings of one training run."""

from typing import Any, Literal

from pydantic import Field, model_validator

from physfeed.models.config import ModeCount, ModelSettings
from physfeed.numerics.krylov import Effort
from physfeed.settings import Count, NonNegative, Number, Points, Positive, Settings, Whole


class Physics(Settings):
    residual: Literal["preconditioned", "plain", "autodiff"] = Field(
        "preconditioned",
        description="`preconditioned` pulls u towards u − δ(u). `plain` is PINO's ‖r(u)‖. "
        "`autodiff` is a coordinate network's mean square at points, and a `pinn` always uses it.",
    )
    weight: NonNegative = Field(1.0, description="Of the residual term. The data term has 1.")
    wall_weight: NonNegative | None = Field(
        None,
        description="Of the term for walls and start, where they are learnt without δ. By default "
        "10 for `autodiff`, and otherwise 1.",
    )
    balance: Literal["fixed", "softadapt", "relobralo"] = Field(
        "fixed", description="How the weights move during training."
    )
    inputs: Literal["auto", "fresh", "dataset", "labelled"] = Field(
        "auto",
        description="Where the residual is taken: on new inputs at each step, on the train "
        "split's, or on the labelled batch. `auto` is `fresh`, but `dataset` for data from a file.",
    )
    grid: Points = Field({}, description="The residual's grid. By default, the labels' grid.")
    tolerance: NonNegative = Field(
        0.1, lt=1, description="δ's iteration stops when its residual has fallen by this factor."
    )
    iterations: Count = Field(50, description="The most Krylov iterations in one δ.")
    points: Count = Field(
        1024,
        le=2**20,
        description="For `autodiff`: points inside, in a step. Each side adds up to a quarter.",
    )
    resample: bool = Field(True, description="For `autodiff`: choose new points at each step.")

    def stored_inputs(self, from_file: bool) -> bool:
        return self.inputs == "dataset" or (self.inputs == "auto" and from_file)

    @property
    def weights(self) -> dict[str, float]:
        usual = 10.0 if self.residual == "autodiff" else 1.0
        walls = usual if self.wall_weight is None else self.wall_weight
        return {"residual": self.weight, "walls": walls}

    @property
    def effort(self) -> Effort:
        return Effort(self.iterations, self.tolerance)


class Stage(Settings):
    share: Positive = Field(1.0, description="Its part of `steps`, relative to the other stages.")
    dataset: str | None = Field(None, description="Another of the study's datasets to train on.")
    parameters: dict[str, Any] = Field(
        {}, description="Other parameter values. Any dataset that they need is gated too."
    )
    grid: Points = Field({}, description="A coarser grid, made of the dataset's own points.")
    modes: ModeCount | dict[str, ModeCount] | None = Field(
        None, description="Fewer modes than the model has."
    )
    outputs: list[str] = Field([], description="Learn only these fields from labels.")
    labels: Count | None = Field(
        None, description="Solutions that may be read from this stage's dataset, with validation."
    )
    until: Positive | None = Field(
        None, description="Move on early, once the loss has been below this for three steps."
    )


class Ramp(Settings):
    parameter: str = Field(description="It moves from `start` to the dataset's own value.")
    start: Number = Field(description="An easy value.")
    stages: Count = Field(10, le=1000, description="Values before the dataset's own.")
    geometric: bool = Field(False, description="Equal ratios between values, not equal gaps.")
    share: Positive = Field(0.5, lt=1, description="The most of `steps` that those stages take.")
    until: Positive | None = Field(None, description="As in a stage. Without it, a fixed schedule.")


class Growth(Settings):
    start: ModeCount = Field(8, ge=6, description="The modes to start with.")
    energy: Positive = Field(
        0.99,
        lt=1,
        description="Add four modes when, in some layer, all but the newest four hold less than "
        "this share of the weights' energy.",
    )
    every: Count = Field(25, description="Steps between two looks at the weights.")
    finish: Positive = Field(0.15, lt=1, description="The last share of `steps`, on the full grid.")


class PseudoLabels(Settings):
    rounds: Count = Field(3, le=1000, description="Rounds that follow the first, physics-only one.")
    pool: Count | None = Field(
        None, le=10**7, description="Inputs labelled in each round. By default, as many as `train`."
    )
    correct: bool = Field(
        True,
        description="Screen and repair predictions with δ. Without it, all are kept as they are.",
    )
    accept: Positive = Field(0.25, description="Keep a prediction whose ‖δ‖/‖u‖ is below this.")
    solve: Whole = Field(
        0,
        description="Have the solver label this many of each pool instead. The labels add up over "
        "the rounds, and there is a residual term only if `physics` is given.",
    )
    choose: Literal["worst", "random"] = Field(
        "worst", description="With `solve`: the inputs with the highest ‖δ‖/‖u‖, or any."
    )


class Reward(Settings):
    residual: Literal["plain", "preconditioned"] = Field(
        "plain", description="The squared residual, as published, or the distance to u − δ."
    )
    through: Count = Field(2, le=20, description="Of 20 sampling steps, the last to differentiate.")
    layers: Literal["top", "all"] = Field(
        "all",
        description="`top` trains only the decoder's layers at full resolution, as published.",
    )
    move_inputs: bool = Field(
        False, description="Let the reward's gradient reach the drawn inputs too, as published."
    )
    data_weight: Positive = Field(
        10.0, description="Of the denoising loss on labels. With `labels: 0`, samples can collapse."
    )
    penalty: NonNegative = Field(
        0.0, description="Of the weights' squared distance from the start."
    )


class Training(Settings):
    method: Literal["supervised", "pino", "curriculum", "pseudo_label", "pirf"] = Field(
        description="See docs/methods.md."
    )
    labels: Whole | None = Field(
        None,
        description="Solutions that the run may read, validation included. By default all, or "
        "none for `pseudo_label` and for a `pinn`.",
    )
    model: ModelSettings = Field(ModelSettings(), description="The network.")
    steps: Count = Field(1000, le=10**9, description="Optimiser steps, over all stages.")
    batch: Count = Field(16, le=2**16, description="Samples in a step.")
    lr: Positive | None = Field(
        None,
        description="The peak rate. It warms up, then falls linearly to 0. By default 0.01, but "
        "for a diffusion model, which diverges at that, 0.05 / max(16, width).",
    )
    slope_weight: NonNegative = Field(
        1.0, description="Of relative H¹ beside relative L2, against labels and against u − δ."
    )
    optimizer: Literal["auto", "soap", "adam", "lbfgs", "levenberg_marquardt"] = Field(
        "auto",
        description="`soap` is Adam in the eigenbasis of each layer's gradients. The last two are "
        "for a `pinn`, and ignore `lr`; a step of `lbfgs` is up to 500 iterations. `auto` is "
        "`levenberg_marquardt` for a `pinn`, and otherwise `soap`.",
    )
    precision: Literal["auto", "float32", "bfloat16", "float64"] = Field(
        "auto",
        description="`auto` gives an FNO bfloat16 while its rounding is far below the error, and a "
        "`pinn` float64.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` prefers CUDA.")
    physics: Physics | None = Field(
        None, description="The residual term. On by default unless the run learns from labels."
    )
    stages: list[Stage] = Field([], description="For `curriculum`: your own list.")
    ramp: Ramp | None = Field(None, description="For `curriculum`: stages over one parameter.")
    growth: Growth | None = Field(
        None,
        description="For `curriculum`, and its default: modes and grid grow as the weights ask.",
    )
    pseudo_labels: PseudoLabels | None = Field(None, description="For `pseudo_label`.")
    reward: Reward | None = Field(None, description="For `pirf`.")
    unroll: Count = Field(
        2, description="For `model.one_step`: steps that a gradient runs through."
    )
    critic_steps: Whole = Field(
        0, description="With `model.dropout`: steps of training a reward model, after the rest."
    )
    init_from: str | dict[str, Any] | None = Field(
        None,
        description="Start from the weights of another experiment's run with the same seed: its "
        "name, or `{experiment: NAME, SETTING: VALUE}` to pick from a sweep. It lends its `model`.",
    )
    mix: list[str] = Field(
        [],
        description="For `supervised`: datasets of other problems, whose labels train the same "
        "Fourier layers. The batch is split evenly.",
    )

    @model_validator(mode="after")
    def _suits_method(self) -> "Training":
        if self.method == "supervised" and self.labels == 0:
            raise ValueError("labels: 0 leaves 'supervised' nothing to learn from; use 'pino'")
        if self.method == "supervised" and self.physics:
            raise ValueError("'physics' has no effect on method 'supervised'; use 'pino'")
        plans = [name for name in ("stages", "ramp", "growth") if getattr(self, name)]
        if self.method != "curriculum" and plans:
            raise ValueError(f"'{plans[0]}' needs method 'curriculum'")
        if len(plans) > 1:
            raise ValueError(f"'{plans[0]}' and '{plans[1]}' each set the stages; keep one")
        if self.labels is not None and any(stage.labels for stage in self.stages):
            raise ValueError("give 'labels' for the run or for its stages, not for both")
        if self.method != "pseudo_label" and self.pseudo_labels:
            raise ValueError("'pseudo_labels' needs method 'pseudo_label'")
        if self.physics and self.label_budget == 0:
            if self.physics.inputs == "labelled":
                raise ValueError("physics.inputs: labelled needs some labels")
            if self.physics.weight == 0:
                raise ValueError("with no labels and physics.weight: 0, there is nothing to learn")
        return self

    @model_validator(mode="after")
    def _suits_model(self) -> "Training":
        kind, spectral, physics = self.model.kind, self.model.spectral, self.active_physics
        pointwise = physics is not None and physics.residual == "autodiff"
        if not spectral and (self.active_growth or any(stage.modes for stage in self.stages)):
            raise ValueError(
                f"a {kind} has no modes to grow; give 'ramp', or 'stages' without them"
            )
        if self.precision == ("float64" if spectral else "bfloat16"):
            raise ValueError(f"kind '{kind}' cannot be trained in {self.precision}")
        if pointwise and spectral:
            raise ValueError("physics.residual: autodiff needs kind 'pinn' or 'deeponet'")
        if pointwise and (self.label_budget != 0 or self.method not in ("pino", "curriculum")):
            raise ValueError("an autodiff residual needs labels: 0, and 'pino' or 'curriculum'")
        if self.chosen_optimizer in ("lbfgs", "levenberg_marquardt"):
            if kind != "pinn":
                raise ValueError(f"optimizer '{self.optimizer}' needs kind 'pinn'")
            if physics and physics.balance != "fixed":
                raise ValueError("physics.balance needs optimizer 'soap' or 'adam'")
        return self

    @model_validator(mode="after")
    def _suits_family(self) -> "Training":
        model, physics = self.model, self.physics or Physics()
        if model.one_step and self.method not in ("supervised", "pino"):
            raise ValueError("a one-step model needs method 'supervised' or 'pino'")
        if model.one_step and (physics.grid or physics.inputs == "labelled"):
            raise ValueError("a one-step model takes no physics.grid, nor physics.inputs: labelled")
        if not model.one_step and self.unroll != Training.model_fields["unroll"].default:
            raise ValueError("'unroll' needs model.one_step")
        if self.critic_steps and (not model.dropout or self.label_budget == 0):
            raise ValueError("'critic_steps' needs model.dropout, and labels to rank candidates by")
        if model.kind == "diffusion" and self.method not in ("supervised", "pirf"):
            raise ValueError("a diffusion model needs method 'supervised' or 'pirf'")
        if self.method == "pirf" and not (model.kind == "diffusion" and self.init_from):
            raise ValueError("'pirf' needs init_from, naming an experiment with a diffusion model")
        if self.method == "pirf" and self.physics:
            raise ValueError("'pirf' takes 'reward' in place of 'physics'")
        if self.reward and self.method != "pirf":
            raise ValueError("'reward' needs method 'pirf'")
        if self.mix and (self.method != "supervised" or not model.spectral or model.one_step):
            raise ValueError("'mix' needs method 'supervised', and an FNO of whole fields")
        return self

    @property
    def chosen_optimizer(self) -> str:
        if self.optimizer != "auto":
            return self.optimizer
        return "levenberg_marquardt" if self.model.kind == "pinn" else "soap"

    @property
    def peak_rate(self) -> float:
        return self.lr or (
            0.05 / max(16, self.model.width) if self.model.kind == "diffusion" else 0.01
        )

    @property
    def active_growth(self) -> Growth | None:
        growing = self.method == "curriculum" and not (self.stages or self.ramp)
        return (self.growth or Growth()) if growing else None

    @property
    def label_budget(self) -> int | None:
        unlabelled = self.method == "pseudo_label" or self.model.kind == "pinn"
        return 0 if self.labels is None and unlabelled else self.labels

    @property
    def active_physics(self) -> Physics | None:
        if self.model.kind == "pinn":
            return (self.physics or Physics()).model_copy(update={"residual": "autodiff"})
        if self.method == "pirf":
            return Physics(residual=(self.reward or Reward()).residual)
        if self.method in ("pino", "pseudo_label") or self.labels == 0:
            return self.physics or Physics()
        return self.physics

    def reads_samples(self, from_file: bool) -> bool:
        """Whether a stage trains on stored samples, and so needs a dataset of its own."""
        return self.label_budget != 0 or (self.physics or Physics()).stored_inputs(from_file)

"""The settings of one training run."""

from typing import Any, Literal

from pydantic import Field, model_validator

from physfeed.models.config import ModeCount, ModelSettings
from physfeed.numerics.krylov import Effort
from physfeed.settings import Count, NonNegative, Points, Positive, Settings, Whole


class Physics(Settings):
    residual: Literal["preconditioned", "plain"] = Field(
        "preconditioned",
        description="`preconditioned` pulls u towards u − δ(u). `plain` is PINO's ‖r(u)‖.",
    )
    weight: NonNegative = Field(1.0, description="Of the residual term. The data term has 1.")
    wall_weight: NonNegative = Field(
        1.0, description="Of the wall term, with soft walls and a plain residual."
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

    def stored_inputs(self, from_file: bool) -> bool:
        return self.inputs == "dataset" or (self.inputs == "auto" and from_file)

    @property
    def effort(self) -> Effort:
        return Effort(self.iterations, self.tolerance)


class Stage(Settings):
    share: Positive = Field(1.0, description="Its part of `steps`, relative to the other stages.")
    dataset: str | None = Field(None, description="Another of the study's datasets to train on.")
    parameters: dict[str, Any] = Field(
        {}, description="Other parameter values. Their dataset is generated and gated too."
    )
    grid: Points = Field({}, description="A coarser grid, made of the dataset's own points.")
    modes: ModeCount | dict[str, ModeCount] | None = Field(
        None, description="Fewer modes than the model has."
    )


class PseudoLabels(Settings):
    rounds: Count = Field(3, le=1000, description="Rounds that follow the first, physics-only one.")
    pool: Count | None = Field(
        None, le=10**7, description="Inputs labelled in each round. By default, as many as `train`."
    )
    correct: bool = Field(True, description="Repair each prediction with δ before keeping it.")
    accept: Positive = Field(0.25, description="Keep a prediction whose ‖δ‖/‖u‖ is below this.")


class Training(Settings):
    method: Literal["supervised", "pino", "curriculum", "pseudo_label"] = Field(
        description="See docs/methods.md."
    )
    labels: Whole | None = Field(
        None,
        description="Solutions that the run may read, validation included. By default all, or "
        "none for `pseudo_label`.",
    )
    model: ModelSettings = Field(ModelSettings(), description="The network.")
    steps: Count = Field(1000, le=10**9, description="Optimiser steps, over all stages.")
    batch: Count = Field(16, le=2**16, description="Samples in a step.")
    lr: Positive = Field(1e-2, description="The peak rate. It warms up, then falls linearly to 0.")
    optimizer: Literal["soap", "adam"] = Field(
        "soap", description="`soap` is Adam in the eigenbasis of each layer's gradients."
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="`auto` uses bfloat16 while its rounding is far below the error."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` prefers CUDA.")
    physics: Physics | None = Field(
        None, description="The residual term. On by default unless the run learns from labels."
    )
    stages: list[Stage] = Field(
        [], description="For `curriculum`. By default, a coarse stage and then a full one."
    )
    pseudo_labels: PseudoLabels | None = Field(None, description="For `pseudo_label`.")

    @model_validator(mode="after")
    def _suits_method(self) -> "Training":
        if self.method == "supervised" and self.labels == 0:
            raise ValueError("labels: 0 leaves 'supervised' nothing to learn from; use 'pino'")
        if self.method == "supervised" and self.physics:
            raise ValueError("'physics' has no effect on method 'supervised'; use 'pino'")
        if self.method != "curriculum" and self.stages:
            raise ValueError("'stages' needs method 'curriculum'")
        if self.method != "pseudo_label" and self.pseudo_labels:
            raise ValueError("'pseudo_labels' needs method 'pseudo_label'")
        if self.physics and self.label_budget == 0:
            if self.physics.inputs == "labelled":
                raise ValueError("physics.inputs: labelled needs some labels")
            if self.physics.weight == 0:
                raise ValueError("with no labels and physics.weight: 0, there is nothing to learn")
        return self

    @property
    def label_budget(self) -> int | None:
        return 0 if self.labels is None and self.method == "pseudo_label" else self.labels

    @property
    def active_physics(self) -> Physics | None:
        if self.method in ("pino", "pseudo_label") or self.labels == 0:
            return self.physics or Physics()
        return self.physics

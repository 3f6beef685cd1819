"""The exercises, by the name of the function to write. Every expected value in this package was worked by hand."""

from . import adapting, buffer, continuity, discriminator, dualnet, forgetting, objectives, own_method, stability
from .exercise import Exercise

EXERCISES: dict[str, Exercise] = {
    exercise.name: exercise
    for lesson in (forgetting, objectives, discriminator, stability, buffer, continuity, dualnet, own_method, adapting)
    for exercise in lesson.EXERCISES
}


def exercises_of(lesson: str) -> list[Exercise]:
    return [exercise for exercise in EXERCISES.values() if exercise.lesson == lesson]

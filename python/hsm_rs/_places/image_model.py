"""A trained pipeline from images to scores, taken apart."""

from collections.abc import Hashable
from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._errors import InputError, Option
from hsm_rs._recipes.training import split_encoder, trained_classifier
from hsm_rs._svm.base import BaseHSMClassifier


class ImageModel(NamedTuple):
    encoder: ImageEncoder
    #: The steps after the encoder, the classifier included.
    tail: Pipeline
    classifier: BaseHSMClassifier

    @classmethod
    def of(cls, model: BaseEstimator) -> ImageModel:
        classifier = trained_classifier(model)
        encoder, tail = split_encoder(model)
        if encoder is None or getattr(encoder, "descriptor", None) == "precomputed":
            raise InputError("The model was trained on features, so it cannot read images.")
        return cls(encoder, tail, classifier)

    def column_of(self, label: Hashable) -> int:
        """Return the place of a class or a tag among the scores. Its name as text will do."""
        names = self.classifier.names
        texts: list[Hashable] = list(map(str, names))
        for known in (names, texts, self.classifier.classes_.tolist()):
            if label in known:
                return known.index(label)
        shown = ", ".join(map(str, names[:20])) + ", ..." * (len(names) > 20)
        raise InputError(Option("label"), f" must be one of the model's: {shown}; got {label!r}.")

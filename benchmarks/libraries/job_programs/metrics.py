"""torchmetrics: metrics that gather their state over batches."""

import torchmetrics
from shared import data, save
from torchmetrics import classification, image, regression

kinds = ("Accuracy", "F1Score", "AUROC", "AveragePrecision", "CohenKappa", "ConfusionMatrix", "CalibrationError")
classes = torchmetrics.MetricCollection({kind: getattr(classification, f"Multiclass{kind}")(4) for kind in kinds})
errors = [regression.MeanSquaredError(), regression.PearsonCorrCoef(), regression.R2Score()]
errors = torchmetrics.MetricCollection([*errors, regression.SpearmanCorrCoef()])
pictures = [image.PeakSignalNoiseRatio(data_range=1.0), image.StructuralSimilarityIndexMeasure(data_range=1.0)]
pictures = torchmetrics.MetricCollection(pictures)

each_batch = []
for batch in "abc":
    logits = data(batch, 16, 4)
    noisy = logits + data(f"noise {batch}", 16, 4)
    each_batch.append(classes(logits, noisy.argmax(1))["Accuracy"].item())
    errors.update(logits[:, 0], noisy[:, 0])
    picture = data(batch, 2, 1, 16, 16)
    pictures.update(picture.sigmoid(), (picture + 0.3).sigmoid())
save(each_batch=each_batch, **classes.compute(), **errors.compute(), **pictures.compute())

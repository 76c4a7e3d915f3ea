"""What each family of metrics takes. kind.py has the base class, and the steps of a new kind.

| file | what its kinds take |
|---|---|
| values.py | real numbers: regression, and a user's own formula |
| forecast_parts.py, survival.py | quantiles, ensembles and intervals; censored times |
| labels.py | predicted classes, which decisions.py decides from a model's output |
| class_scores.py | scores and probabilities |
| loss_targets.py | the logits and targets of a training loss |
| cost_matrices.py | labels or probabilities beside a cost matrix |
| ranked_lists.py | ranked lists, some of which may be empty (empty_lists.py) |
| paired_boxes.py | a true and a predicted box in each row |
| scenes.py | images with any number of true and predicted boxes |
| signals.py | images, sound and features |
| sentences.py, tokens_and_attempts.py | transcripts; tokens with bytes, and attempts at problems |
| tagged.py | sentences with a BIO tag for each token |
| labellings.py | classes against clusters |
| several_models.py | the predictions of several models at once |

two_classes.py has what the kinds of binary data share.
"""

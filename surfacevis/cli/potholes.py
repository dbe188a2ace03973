"""surfacevis potholes"""

from pathlib import Path
from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FOLDER, device_option


@click.group(cls=shared.Group)
def potholes() -> None:
    """Find potholes in street photos and video.

    \b
    Example:
      surfacevis potholes predict potholes.safetensors photos -o found
    """


@potholes.command()
@shared.pair_training_options
@click.option(
    "--sound-roads", type=FOLDER, metavar="DIR", help="Photos of your own streets without damage. They need no masks."
)
@click.option(
    "--cracks",
    type=shared.CommaSeparated(click.IntRange(1, 7)),
    metavar="N[,N]",
    help="The mask values that mark cracks.",
)
@click.option("--size", type=click.Choice(["full", "quick"]), help="quick is for video. Default: full.")
@click.option(
    "--cache", type=shared.NEW_FOLDER, metavar="DIR", help="Keep the photos' features here, for further runs."
)
@shared.backbone_option
def train(**options: Any) -> None:
    """Train on photos and their pothole masks. A run that is stopped goes on where it was.

    \b
    Example:
      surfacevis potholes train --images photos --masks masks -o potholes.safetensors
    """
    from surfacevis.vision.potholes.model import train

    shared.run_training(train, **options)


@potholes.command()
@shared.model_argument
@click.argument("source", metavar="INPUT")
@shared.folder_output
@click.option("--min-score", type=click.FloatRange(0, 1), help="The least score of a pothole. Default: 0.5.")
@click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after N frames. Default: 1800 of a camera.")
@click.option("--guess", is_flag=True, help="Also answer for roads unlike those that the model was trained on.")
@device_option
def predict(**options: Any) -> None:
    """Write masks, potholes.csv, boxes.csv, and pictures or video with the boxes drawn.

    INPUT is a photo, a folder of photos, a video file, or a camera such as camera:0.

    \b
    Example:
      surfacevis potholes predict potholes.safetensors drive.mp4 -o found
    """
    from surfacevis.vision.potholes.predict import predict

    click.echo(predict(**options).summary("results for photos or frames"))


@potholes.command()
@shared.pair_evaluation_options
@click.option("--train-images", type=FOLDER, metavar="DIR", help="Fit the baselines on these. Default: cross-validate.")
@click.option("--sound-roads", type=FOLDER, metavar="DIR", help="Measure false alarms on these photos without damage.")
def evaluate(**options: Any) -> None:
    """Print the measures beside the baselines, and draw true against predicted boxes.

    \b
    Example:
      surfacevis potholes evaluate potholes.safetensors --images test --masks masks
    """
    from surfacevis.vision.potholes.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)


@potholes.command()
@shared.model_argument
@click.option("-o", "--output", required=True, type=shared.NEW_FILE, metavar="FILE", help="The ONNX file to write.")
@click.option(
    "--size", type=(click.IntRange(32, 2048),) * 2, metavar="W H", help="Of a frame. Default: as in training."
)
def export(output: Path, **options: Any) -> None:
    """Write the model as ONNX, once it is checked against torch.

    \b
    Example:
      surfacevis potholes export potholes.safetensors -o potholes.onnx
    """
    from surfacevis.vision.potholes.export import export_onnx

    click.echo(
        f"Wrote {output}. Its logits differ from torch's by {export_onnx(output=output, **options):.1g} at most."
    )

"""Run by the system's Python, which has QGIS. Prints, as JSON, what QGIS makes of each layer that it is given."""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsExpressionContext,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtXml import QDomDocument


def colours(layer):
    """The colour of each feature, or None where the style gives it no symbol."""
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    context.setExpressionContext(QgsExpressionContext())
    renderer.startRender(context, layer.fields())
    found = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolForFeature(feature, context)
        found.append(symbol and symbol.color().name())
    renderer.stopRender(context)
    return found


def drawn_colours(layer):
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setExtent(layer.extent().buffered(layer.extent().height() / 10))
    settings.setOutputSize(QSize(200, 200))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    image = job.renderedImage()
    return sorted({image.pixelColor(x, y).name() for x in range(200) for y in range(200)})


def describe(source):
    layer = QgsVectorLayer(source, "layer", "ogr")
    facts = {"crs": layer.crs().authid(), "renderer": layer.renderer().type(), "drawn": drawn_colours(layer)}
    facts["styles"] = {"default": colours(layer)}
    count, ids, names, *_ = layer.listStylesInDatabase()
    for style_id, name in list(zip(ids, names, strict=True))[: max(count, 0)]:
        document = QDomDocument()
        document.setContent(layer.getStyleFromDatabase(style_id)[0])
        layer.importNamedStyle(document)
        facts["styles"][name] = colours(layer)
    return facts


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    print(json.dumps([describe(source) for source in sys.argv[1:]]))
    application.exitQgis()

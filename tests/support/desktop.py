"""The ways in which the desktop calls a tool. Each gives what its `OUTPUT` then holds."""

import time
from contextlib import contextmanager

from processing.gui import AlgorithmExecutor
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
)

from tests.support.qgis_helpers import algorithm

_EXPIRY_MS = 20


def new_context():
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    return context


def temporary(given):
    return {"OUTPUT": QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT")} | given


def taken(context, result):
    return context.takeResultLayer(result) or result


@contextmanager
def short_lived_workers():
    """QGIS ends a task's thread after 30 idle seconds."""
    pool = QgsApplication.taskManager().threadPool()
    usual = pool.expiryTimeout()
    pool.setExpiryTimeout(_EXPIRY_MS * 10)
    pool.waitForDone()
    try:
        yield
    finally:
        pool.setExpiryTimeout(usual)


def pause():
    """Ends the idle workers, as a pause of half a minute does."""
    assert QgsApplication.taskManager().threadPool().waitForDone(60_000)


def on_the_main_thread(tool, given):
    context, feedback = new_context(), QgsProcessingFeedback()
    results, _ = algorithm(tool).run(temporary(given), context, feedback, {}, False)
    return taken(context, results["OUTPUT"])


def finished(tool, given, feedback):
    context, done = new_context(), []
    task = QgsProcessingAlgRunnerTask(tool, given, context, feedback)
    task.executed.connect(lambda *outcome: done.append(outcome))
    QgsApplication.taskManager().addTask(task)
    while not done:
        QgsApplication.processEvents()
        time.sleep(0.002)
    return (*done[0], context)


def as_a_task(tool, given, output="OUTPUT"):
    feedback = QgsProcessingFeedback()
    tool = algorithm(tool) if isinstance(tool, str) else tool
    has_worked, results, context = finished(tool, temporary(given), feedback)
    assert has_worked, feedback.textLog()
    return taken(context, results[output])


def cancelled(tool, given):
    from qgis.PyQt.QtCore import Qt

    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
    assert not finished(algorithm(tool), temporary(given), feedback)[0]


def batch_row(tool, given, output):
    """The parameters that the batch dialog makes of a row, whose other outputs are left blank."""
    tool = algorithm(tool)
    dialog, context = BatchAlgorithmDialog(tool), new_context()
    panel = dialog.mainWidget()
    for name, value in given.items():
        panel.wrappers[0][panel.parameter_to_column[name]].setParameterValue(value, context)
    panel.tblParameters.cellWidget(1, panel.parameter_to_column["OUTPUT"]).setValue(str(output))
    row, is_complete = panel.parametersForRow(0, context)
    dialog.deleteLater()
    assert is_complete
    return row


def iterating(tool, given, name, output):
    """The result for each feature is `output` with its number."""
    given, feedback = given | {"OUTPUT": str(output)}, QgsProcessingFeedback()
    AlgorithmExecutor.executeIterating(algorithm(tool), given, name, new_context(), feedback)
    return feedback.textLog()


def in_a_model(tool, given, name):
    """The layer `name`, if any, first becomes a temporary one in a step of QGIS's own."""
    source, model = QgsProcessingModelChildParameterSource, QgsProcessingModelAlgorithm("day")
    sources = {key: [source.fromStaticValue(value)] for key, value in given.items()}
    steps = {"tool": (f"gpu_geoproc:{tool}", sources)}
    if name:
        every_row = {"INPUT": sources[name], "EXPRESSION": [source.fromStaticValue("true")]}
        steps["copy"] = "native:extractbyexpression", every_row
        sources[name] = [source.fromChildOutput("copy", "OUTPUT")]
    for key, (identifier, values) in steps.items():
        child = QgsProcessingModelChildAlgorithm(identifier)
        child.setChildId(key)
        for parameter, source_list in values.items():
            child.addParameterSources(parameter, source_list)
        if key == "tool":
            result = QgsProcessingModelOutput("result")
            result.setChildId(key)
            result.setChildOutputName("OUTPUT")
            child.setModelOutputs({"result": result})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    (output,) = (definition.name() for definition in model.destinationParameterDefinitions())
    return as_a_task(model, {output: "TEMPORARY_OUTPUT"}, output)


def in_place(tool, given, layer, feedback=None):
    QgsProject.instance().addMapLayer(layer)
    arguments = algorithm(tool), given | {"INPUT": layer}, new_context(), feedback
    AlgorithmExecutor.execute_in_place_run(*arguments, raise_exceptions=True)
    return layer

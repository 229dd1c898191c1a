"""Kaldi's `<TransitionModel>`, with the `<Topology>` inside it."""

from collections.abc import Sequence

import numpy as np

from ...formats.kaldi.reader import Reader
from ...formats.kaldi.writer import Writer
from ...speech.transitions import Entry, State, TransitionModel


def read_transitions(reader: Reader) -> TransitionModel:
    reader.expect("<TransitionModel>")
    reader.expect("<Topology>")
    topology = _read_binary_topology(reader) if reader.binary else _read_text_topology(reader)
    reader.expect("</Topology>")
    kind = reader.expect("<Triples>", "<Tuples>")
    columns = [0, 1, 2, 3 if kind == "<Tuples>" else 2]
    states = reader.integers(reader.count() * (columns[3] + 1)).reshape(-1, columns[3] + 1)
    reader.expect("</Triples>", "</Tuples>")
    reader.expect("<LogProbs>")
    log_probs = reader.vector()
    reader.expect("</LogProbs>")
    reader.expect("</TransitionModel>")
    return TransitionModel(topology, states[:, columns], log_probs)


def _read_binary_topology(reader: Reader) -> list[Entry]:
    reader.int_list()
    phones: dict[int, list[int]] = {}
    for phone, entry in enumerate(reader.int_list()):
        phones.setdefault(entry, []).append(phone)
    count = reader.integer()
    two_classes = count == -1

    def state() -> State:
        forward = reader.integer()
        self_loop = reader.integer() if two_classes else forward
        arcs = [(reader.integer(), reader.number()) for _ in range(reader.count())]
        return State(forward, self_loop, arcs)

    entries = range(reader.count() if two_classes else count)
    return [Entry(phones.get(i, []), [state() for _ in range(reader.count())]) for i in entries]


def _read_text_topology(reader: Reader) -> list[Entry]:
    topology = []
    while reader.accept("<TopologyEntry>"):
        reader.expect("<ForPhones>")
        phones = []
        states: list[State] = []
        while not reader.accept("</ForPhones>"):
            phones.append(reader.integer())
        while reader.accept("<State>"):
            if reader.integer() != len(states):
                raise reader.error("the states of a topology must be numbered in order from 0")
            forward = self_loop = reader.integer() if reader.accept("<PdfClass>") else -1
            if reader.accept("<ForwardPdfClass>"):
                forward = reader.integer()
                reader.expect("<SelfLoopPdfClass>")
                self_loop = reader.integer()
            arcs = []
            while reader.accept("<Transition>"):
                arcs.append((reader.integer(), reader.number()))
            reader.expect("</State>")
            states.append(State(forward, self_loop, arcs))
        reader.expect("</TopologyEntry>")
        topology.append(Entry(sorted(phones), states))
    return topology


def write_transitions(writer: Writer, model: TransitionModel) -> None:
    states = [state for entry in model.topology for state in entry.states]
    two_classes = any(state.forward_class != state.self_loop_class for state in states)
    writer.line("<TransitionModel>")
    writer.line("<Topology>")
    write_topology = _write_binary_topology if writer.binary else _write_text_topology
    write_topology(writer, model.topology, two_classes)
    writer.line("</Topology>")
    kind = "Tuples" if two_classes else "Triples"
    writer.token(f"<{kind}>")
    writer.integer(len(model.states))
    writer.newline()
    rows = model.states[:, : 3 + two_classes]
    for row in [rows.ravel()] if writer.binary else rows:
        writer.integers(row)
        writer.newline()
    writer.line(f"</{kind}>")
    writer.line("<LogProbs>")
    writer.vector(model.log_probs)
    writer.line("</LogProbs>")
    writer.line("</TransitionModel>")


def _write_binary_topology(writer: Writer, topology: Sequence[Entry], two_classes: bool) -> None:
    phones = sorted(phone for entry in topology for phone in entry.phones)
    entry_of_phone = np.full(phones[-1] + 1, -1)
    for index, entry in enumerate(topology):
        entry_of_phone[list(entry.phones)] = index
    writer.int_list(phones)
    writer.int_list(entry_of_phone)
    writer.integers([-1] * two_classes + [len(topology)])
    for entry in topology:
        writer.integer(len(entry.states))
        for forward, self_loop, arcs in entry.states:
            writer.integers([forward, *[self_loop] * two_classes, len(arcs)])
            for to, probability in arcs:
                writer.integer(to)
                writer.number(probability)


def _write_text_topology(writer: Writer, topology: Sequence[Entry], two_classes: bool) -> None:
    for entry in topology:
        writer.text(f"<TopologyEntry> \n<ForPhones> \n{' '.join(map(str, entry.phones))} \n")
        writer.line("</ForPhones>")
        for index, (forward, self_loop, arcs) in enumerate(entry.states):
            writer.token(f"<State> {index}")
            if forward != -1 and two_classes:
                writer.token(f"<ForwardPdfClass> {forward} <SelfLoopPdfClass> {self_loop}")
            elif forward != -1:
                writer.token(f"<PdfClass> {forward}")
            for to, probability in arcs:
                writer.token(f"<Transition> {to}")
                writer.number(probability)
            writer.line("</State>")
        writer.line("</TopologyEntry>")

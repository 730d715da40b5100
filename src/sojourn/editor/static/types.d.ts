/** A study as its file holds it: every scalar is text, and mappings keep their order. */
type Tree = string | Tree[] | Fields;
type Fields = Map<string, Tree>;
type Path = (string | number)[];
type Point = [number, number];
type View = import("preact").ComponentChild;

interface Fault {
  path: string;
  line: number;
  message: string;
}

/** What the server made of the study. */
interface Checked {
  revision: string;
  faults: Fault[];
  notes: string[];
  /** The contents of the files that `model` and `evidence` name. */
  model: Fields | null;
  table: Fields | null;
  /** Their versions, from before they were read. */
  linked: string;
  /** Child to parent to the entries of the child that name the parent. */
  parents: Map<string, Map<string, Path[]>>;
  states: Map<string, string[]>;
}

/** One step of the undo history. Comments come from `text`, which holds `doc` itself only while `synced`. */
interface Snapshot {
  text: string;
  /** Null while the text is being read, or cannot be. */
  doc: Fields | null;
  synced: boolean;
}

interface Draft extends Snapshot {
  key: string;
  path: string;
  version: string;
  time: number;
}

interface Axis {
  kind: string;
  name: string;
  labels: (string | number)[];
}

/** Values are flat, with the last axis changing fastest. */
interface Answer {
  title: string;
  engine: string;
  past: boolean;
  notes: string[];
  axes: Axis[];
  value: number[];
  error: number[];
  gradient: { parameter: string; value: number[]; elasticity: number[] }[];
}

interface Result {
  /** Of the model and the question that it answers. */
  signature: string;
  answer?: Answer;
  failure?: string;
}

interface Running {
  title: string;
  began: number;
  finished: number;
  count: number;
  task?: string;
  done?: number;
  share?: number | null;
  plan?: string;
}

type Picked =
  | { kind: "node"; name: string }
  | { kind: "arc"; parent: string; child: string }
  | { kind: "evidence" | "actions"; index: number };

interface Session {
  folder: string;
  identity: string;
  file: string;
  examples: { name: string; title: string }[];
  engines: string[];
}

interface State extends Snapshot {
  session: Session | null;
  /** Why the server does not answer, or nothing. */
  offline: string;
  path: string;
  /** Of the file as last read or written, and as it is on disk now. Empty where there is no file. */
  version: string;
  onDisk: string;
  /** Counts the changes on disk to the files that the study names. */
  linkedChanges: number;
  saved: Snapshot | null;
  draftKey: string;
  draftState: "none" | "restored" | "unkept";
  undo: Snapshot[];
  redo: Snapshot[];
  syntax: Fault[];
  checked: Checked;
  /** The faults that computing brought to light. */
  found: { revision: string; faults: Fault[] };
  /** Positions for the nodes that the study's layout does not place. */
  arranged: Map<string, Point>;
  /** The corners of the part of the drawing that the canvas shows. */
  view: [Point, Point] | null;
  search: string;
  /** Counts the requests to fit the drawing to the canvas. */
  fits: number;
  results: Map<string, Result>;
  running: Running | null;
  live: boolean;
  /** Whether the user stopped the work, or asked for it while `live` is off, since the model last changed. */
  order: { revision: string; run: boolean } | null;
  tab: string;
  panel: string;
  picked: Picked | null;
  /** The node whose curves are drawn. */
  followed: string;
  time: number | null;
  past: boolean;
  whatIf: Map<string, string>;
  /** By query. The values are as typed. */
  sweeps: Map<string, { parameter: string; values: string }>;
  ranking: boolean;
  marking: string;
  asGrid: boolean;
  dialog: "" | "open" | "save" | "table" | "faults";
  notice: { text: string; bad: boolean; cancel?: () => void } | null;
}

// The JSON that the routes under /page give. The Rust types are in ../lookup and ../snapshot.rs.

/** An integer. One that JavaScript would round comes as a string of digits. */
type Whole = number | string;

/** What can go into an element. The empty kinds are left out. */
type Content = Node | string | null | undefined | false | Content[];

type Query = Record<string, Whole | null | undefined>;

interface Held {
  code: string;
  message: string;
  decided?: boolean;
}

/** What every form of a game has. */
interface GameBasics {
  id: string;
  rules: string;
  type: string;
  state: string;
  held?: Held | null;
  void?: string | null;
  deadline: string | null;
  pool: number;
  forgotten?: boolean;
}

interface Summary extends GameBasics {
  players: number;
}

interface Details extends GameBasics {
  keyboard?: string[];
  code_size?: number;
  number_values?: Whole;
  allow_repetition?: boolean;
  weights: Whole[];
  review?: boolean;
  starts_at?: string;
  max_attempts?: number;
  min_players?: number;
  duration?: number;
  pool_per_guess?: number;
  fee?: number;
  min_score?: number;
  funded?: number;
  metadata_text: string | null;
  commitment?: string;
  start_sequence: Whole;
  end_sequence?: Whole;
  ended_by?: string;
  cancel_reason?: string;
  incomplete?: boolean;
  disqualified?: string[];
  disqualification_reasons?: Record<string, string>;
  rulings?: { action: string; at?: string; player?: string; reason?: string; by?: string }[];
}

interface Row {
  rank: number;
  player: string;
  score: number | null;
  attempts: number;
  amount?: number;
  clips?: number;
}

interface Board {
  state: string;
  players: number;
  rows: Row[];
  pool?: number;
  players_needed?: number;
}

interface Payout {
  rank: number;
  player: string;
  score: number;
  amount: number;
}

interface Payment {
  settled_at: string;
  pool: number;
  unpaid: number;
  payouts: Payout[];
  has_more_payouts: boolean;
  progress: "no_consumer" | "waiting" | "delivered" | "taken" | "unknown";
  problem?: string;
}

interface Entry {
  id: string;
  sequence: Whole;
  at: string | null;
  counted: boolean;
  charged: boolean;
  reason: string | null;
  final: boolean;
  result: {
    solved: boolean;
    guess: Whole[] | null;
    total: number | null;
    feedback: number[] | null;
  } | null;
}

interface Play {
  player: string;
  row: Row | null;
  guesses: Entry[];
  total: number;
}

interface Rejection {
  time: string;
  sequence?: Whole;
  game?: string;
  id?: string;
  player?: string | null;
  code: string;
  message: string;
}

interface GamesAnswer {
  games: Summary[];
  total: number;
}

interface GameAnswer {
  game: Details;
  board: Board;
  payment: Payment | null;
  would_pay: { payouts: Payout[]; unpaid: number; void?: string } | null;
}

interface PlayerAnswer extends Play {
  game: Details;
  payment: Payment | null;
}

interface GuessAnswer {
  id: string;
  game_id: string | null;
  game: Summary | null;
  scored: { player: string | null; entry: Entry | null } | null;
  rejection: Rejection | null;
}

interface RejectionsAnswer {
  rejections: Rejection[];
  examined: number;
  older: Whole | null;
}

interface SearchAnswer {
  players: (Play & { game: Summary })[];
  guesses: GuessAnswer[];
  problems: { game: string | null; problem: string }[];
  searched: number;
  total: number;
}

interface Me {
  may_rule: boolean;
}

interface Sums {
  count: number;
  prizes: string;
  clips: string;
  refunds: string;
}

interface Preview {
  totals: Sums;
  transfers: { kind: string; player: string; amount: Whole; guesses?: number }[];
}

interface Money {
  owed: (Sums & { games: number; summed: number; is_cut_short: boolean }) | null;
  held: { games: number; summed: number; pools: string };
}

interface Sample {
  seconds_ago?: number;
  backlog: number;
  handled_per_second: number;
  mean_latency_seconds: number | null;
}

interface Status extends Sample {
  namespace: string;
  workers: {
    name: string;
    problem: string | null;
    is_referee: boolean;
    in_flight: number;
    scored: number;
    duplicates: number;
    rejected: number;
  }[];
  streams: { name: string; messages: number; bytes: number; replicas: number; fill: number }[];
  recent_rejections: Rejection[];
  warnings: string[];
}

/** What the address asks for. */
interface View {
  title: string;
  /** The link in the header that it belongs under. */
  tab?: string;
  content: Content;
  /** A view that has this is given the status every second. */
  showStatus?: (status: Status) => void;
}

import Swarmd.Rules

/-!
The commands of a file and their parts, found by Lean's parser without running a provider's text.

To parse a command, Lean must know which notation is in force. So scope commands are run, and so are commands that
repeat the goal file's own, if the goal file declares notation. Nothing else is.
-/
namespace Swarmd
open Lean Elab

structure Prefix where
  span : Span
  keyword : String
  /-- The goal file's command of the same name has it too. -/
  isCopied : Bool
  deriving ToJson

structure Declared where
  /-- The full name. It is empty where the author gave none. -/
  name : String
  kind : Kind
  /-- Where `private` stands, or would. It covers `public` and `protected`, which exclude it. -/
  visibility : Span
  isPrivate : Bool
  /-- From the keyword on. -/
  proper : Span
  /-- From the name to the end of the type. -/
  statement : Span
  /-- The same without the name. -/
  signature : Span
  /-- From the `:=` or the first case on. -/
  value : Span
  hasSorry : Bool
  deriving ToJson

structure Command where
  span : Span
  kind : Kind
  keyword : String
  prefixes : Array Prefix
  declarations : Array Declared
  /-- The position in the goal file of the command that has the same text, or declares the same name. -/
  original : Option Nat := none
  isCopied : Bool := false
  hasSameStatement : Bool := false
  objections : Array Objection := #[]
  deriving ToJson

structure Outline where
  commands : Array Command
  comments : Array Span
  /-- Errors, and if the file was run, also warnings. -/
  diagnostics : Array Diagnostic
  deriving ToJson

/-- A command as it was parsed. -/
structure Parsed where
  stx : Syntax
  /-- The state in which it was parsed. -/
  before : Command.State
  original : Option Nat := none
  isCopied : Bool := false

def Parsed.proper (parsed : Parsed) : Syntax := (splitPrefixes parsed.stx).2

def Parsed.names (parsed : Parsed) : Array Name :=
  let names := (declarationParts parsed.proper).map (·.name parsed.before.scopes.head!.currNamespace)
  names.filter (!·.isAnonymous)

def Parsed.statements (parsed : Parsed) : Array (Array String) :=
  (declarationParts parsed.proper).map fun parts => tokens parts.id[1] ++ tokens parts.signature

def describeDeclaration (currNamespace : Name) (parts : DeclarationParts) : Declared :=
  let later := mkNullNode (parts.modifiers.getArgs.extract 2 parts.modifiers.getNumArgs |>.push parts.proper)
  let isVisibility (leaf : Syntax) := ["private", "public", "protected"].contains leaf.getAtomVal
  let start := (spanOf later).start
  let stop := ((leaves later).find? (!isVisibility ·)).map (spanOf · |>.start)
  let name := parts.name currNamespace
  { name := if name.isAnonymous then "" else toString name
    kind := parts.kind
    visibility := ⟨start, stop.getD start⟩
    isPrivate := firstWord later == "private"
    proper := spanOf parts.proper
    statement := spanOf (mkNullNode #[parts.id, parts.signature])
    signature := spanOf parts.signature
    value := spanOf parts.value
    hasSorry := (nodes parts.value).any isSorry }

def describeCommand (parsed : Parsed) (original : Option Parsed := none) : Command :=
  let (prefixes, proper) := splitPrefixes parsed.stx
  let originalPrefixes := (original.map fun original => (splitPrefixes original.stx).1.map tokens).getD #[]
  let declarations := declarationParts proper
  let keyword := if proper.isOfKind ``Parser.Command.section then "section"
    else firstWord ((declarations[0]?.map (·.proper)).getD proper)
  { span := spanOf parsed.stx
    kind := kindOf proper
    keyword
    prefixes := prefixes.map fun each =>
      { span := spanOf each, keyword := firstWord each, isCopied := originalPrefixes.contains (tokens each) }
    declarations := declarations.map (describeDeclaration parsed.before.scopes.head!.currNamespace)
    original := parsed.original
    isCopied := parsed.isCopied
    hasSameStatement := original.any (·.statements == parsed.statements) }

/-! ### Parsing without running -/

/-- Does for a command that is not run what bears on parsing: opens its scope, or notes the namespaces of its names. -/
def followScope (cursor : Cursor) (parsed : Parsed) : IO Cursor := do
  let command := parsed.stx
  if ["namespace", "section", "end"].contains (describeCommand parsed).keyword && kindOf command == .scope then
    cursor.run command
  else if command.isOfKind ``Parser.Command.open then
    -- The other forms of `open` list declarations, which may not have been run, and bring in no notation.
    let opened := command[1]
    if opened.isOfKind ``Parser.Command.openHiding then
      cursor.run (command.setArg 1 (mkNode ``Parser.Command.openSimple #[mkNullNode #[opened[0]]]))
    else if opened.isOfKind ``Parser.Command.openSimple || opened.isOfKind ``Parser.Command.openScoped then
      cursor.run command
    else return cursor
  else
    let ownNamespace := kindOf parsed.proper == .type
    let namespaces := parsed.names.flatMap fun name =>
      (Array.range name.getNumParts).filter (ownNamespace || · > 0) |>.map (·.repeat Name.getPrefix name)
    return { cursor with state.env := namespaces.foldl (·.registerNamespace ·) cursor.state.env }

/-- Parses to the end of the file. `step` moves the cursor's state past each command, and says what to keep of it. -/
def parseAll (start : Cursor) (step : Cursor → Parsed → IO (Cursor × α)) : IO (Array α × Cursor) := do
  let mut cursor := start
  let mut commands := #[]
  while true do
    let (stx?, next) ← cursor.next
    cursor := next
    let some stx := stx? | break
    let (next, kept) ← step cursor { stx, before := cursor.state }
    cursor := next
    commands := commands.push kept
    if Parser.isTerminalCommand stx then break
  return (commands, cursor)

/-- A goal file, parsed. -/
structure Goal where
  commands : Array Parsed
  /-- It has a command that may declare notation, so its commands must be run for the later ones to parse. -/
  mustRun : Bool

def Goal.parse (source : String) (imported : Command.State) : IO Goal := do
  let (_, start) ← Cursor.afterHeader source imported
  let (commands, _) ← parseAll start fun cursor parsed => return (← followScope cursor parsed, parsed)
  unless commands.any (kindOf ·.proper == .other) do return { commands, mustRun := false }
  let (commands, _) ← parseAll start fun cursor parsed => return (← cursor.run parsed.stx, parsed)
  return { commands, mustRun := true }

/-- Finds each command of an answer in the goal file, which has each of its own to give only once. -/
structure Matcher where
  byText : Std.HashMap (Array String) (List Nat)
  byName : Std.HashMap Name Nat

def Matcher.of (goal : Goal) : Matcher := Id.run do
  let mut matcher : Matcher := { byText := {}, byName := {} }
  for (parsed, index) in goal.commands.zipIdx.reverse do
    matcher := {
      byText := matcher.byText.alter (tokens parsed.stx) (index :: ·.getD [])
      byName := parsed.names.foldl (·.insert · index) matcher.byName }
  return matcher

/-- With `mayBeInFull`, a name that is written out in full counts, though the command stands inside its namespace. -/
def Matcher.find (matcher : IO.Ref Matcher) (parsed : Parsed) (mayBeInFull := false) : IO Parsed := do
  let text := tokens parsed.stx
  if let index :: later := (← matcher.get).byText.getD text [] then
    matcher.modify fun matcher => { matcher with byText := matcher.byText.insert text later }
    return { parsed with original := index, isCopied := true }
  let written := if mayBeInFull then (declarationParts parsed.proper).map (·.name .anonymous) else #[]
  let byName := (← matcher.get).byName
  return { parsed with original := (parsed.names ++ written).findSome? (byName[·]?) }

/-- Parses a whole module, as the compiler will. -/
def parseModule (goal : Goal) (start : Cursor) : IO (Array Parsed × Cursor) := do
  let matcher ← IO.mkRef (Matcher.of goal)
  parseAll start fun cursor parsed => do
    let parsed ← Matcher.find matcher parsed
    if parsed.isCopied && goal.mustRun then return (← cursor.run parsed.stx, parsed)
    return (← followScope cursor parsed, parsed)

/-- Parses an answer where the goal's theorem stands, so that it need not repeat what comes before. -/
def parseInGoal (goal : Goal) (start : Cursor) : IO (Array Parsed × Cursor) := do
  let matcher ← IO.mkRef (Matcher.of goal)
  let depth := start.state.scopes.length
  parseAll start fun cursor parsed => do
    let isEnd := parsed.stx.isOfKind ``Parser.Command.end
    if isEnd && cursor.state.scopes.length > depth then return (← followScope cursor parsed, parsed)
    let parsed ← Matcher.find matcher parsed (mayBeInFull := cursor.scope.currNamespace == start.scope.currNamespace)
    -- The goal file opens and closes its own scopes.
    if isEnd || parsed.isCopied then return (cursor, { parsed with isCopied := true })
    return (← followScope cursor parsed, parsed)

/-- Refuses a file whose header is not the one that this process has loaded. -/
def requireHeader (header loaded : Syntax) : IO Unit := do
  if (tokens header).contains "prelude" then
    refuse "`prelude` is not allowed; keep the goal file's imports"
  unless tokens header == tokens loaded do
    refuse "its imports cannot be read; write each as `import Name`, at the top"

/--
The outline of `source`, with the objections to all that it does not copy from the goal file. With `theorem?` it is
read where that theorem stands. Also gives the goal file's commands, to which the outline refers.
-/
def outline (imported : Command.State) (loaded : Syntax) (goalSource source : String) (theorem? : Option String)
    (allowsTypes : Bool) : IO (Outline × Array Command) := do
  let goal ← Goal.parse goalSource imported
  let home := goal.commands.find? (·.names.any (toString · == theorem?))
  let (header, start) ← Cursor.afterHeader source ((home.map (·.before)).getD imported)
  start.requireBearable source
  if home.isNone && !start.hasErrors then requireHeader header loaded
  let (parsed, cursor) ← if home.isSome then parseInGoal goal start else parseModule goal start
  let goalSyntax := goal.commands.map (·.stx)
  let setting : Setting := {
    env := imported.env
    namespaces := openedNamespaces imported.env (goalSyntax ++ parsed.map (·.stx))
    goalNames := (goalSyntax.flatMap identifiers).foldl (·.insert ·.getId) {}
    allowsTypes }
  let commands := parsed.map fun each =>
    let original := each.original.bind (goal.commands[·]?)
    let findings := if each.isCopied then #[] else judgeCommand setting each.stx ((original.map (·.stx)).getD .missing)
    let objections := (findings.extract 0 10).map fun (stx, text) =>
      { offset := (spanOf stx).start, line := (cursor.input.fileMap.toPosition (stx.getPos?.getD 0)).line, text }
    { describeCommand each original with objections }
  let comments := commentsBetween source (#[header] ++ parsed.map (·.stx))
  let diagnostics := (cursor.said.filter (·.severity == "error")).extract 0 20
  return ({ commands, comments, diagnostics }, goal.commands.map (describeCommand ·))

const en = {
  chat: "Chat",
  newChat: "New chat",
  debug: "Debug",
  conversation: "Conversation",
  noChats: "No graph here takes messages",
  noChatsHelp: "A chat needs a graph that you may run, with the key messages in its input.",
  sayHello: (graph: string) => `Write to ${graph}`,
  typingHelp: "Enter sends. Shift and Enter starts a new line.",
  stop: "Stop",
  otherInput: "Other input and context",
  editMessage: "Edit this message",
  resend: "Send as a new branch",
  resendHelp: "What came after it is kept on its own branch. Tools run again, with their side effects.",
  notFromInput: "No input brought this message. Change it with Edit and fork, in the debugger.",
  previousBranch: "Previous branch",
  nextBranch: "Next branch",
  branchOf: (number: number, all: number) => `Branch ${number} of ${all}`,
  stoppedAt: (nodes: string) => `Stopped at ${nodes}`,
};

const es: typeof en = {
  chat: "Chat",
  newChat: "Nuevo chat",
  debug: "Depurar",
  conversation: "Conversación",
  noChats: "Ningún grafo de aquí recibe mensajes",
  noChatsHelp: "Un chat necesita un grafo que puedas ejecutar, con la clave messages en su entrada.",
  sayHello: (graph) => `Escribe a ${graph}`,
  typingHelp: "Intro envía. Mayús e Intro empieza una línea nueva.",
  stop: "Detener",
  otherInput: "Otras entradas y contexto",
  editMessage: "Editar este mensaje",
  resend: "Enviar como rama nueva",
  resendHelp:
    "Lo que vino después se conserva en su propia rama. Las herramientas se ejecutan de nuevo, con sus efectos.",
  notFromInput: "Este mensaje no vino de una entrada. Cámbialo con Editar y bifurcar, en el depurador.",
  previousBranch: "Rama anterior",
  nextBranch: "Rama siguiente",
  branchOf: (number, all) => `Rama ${number} de ${all}`,
  stoppedAt: (nodes) => `Detenido en ${nodes}`,
};

export const chat = { en, es };

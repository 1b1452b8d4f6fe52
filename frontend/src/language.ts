/** The inbox, and what it shares with the debugger, in English and Spanish. */
import { param, segments } from "./router";

const en = {
  inbox: "Inbox",
  loading: "Loading…",
  failed: "This could not be loaded",
  tryAgain: "Try again",
  unreachable: "The server cannot be reached.",
  reconnecting: "The server cannot be reached. Reconnecting…",
  signIn: "Sign in",
  signOut: "Sign out",
  key: "Access key",
  keyHelp: "Whoever runs this server can give you one.",
  keyRefused: "That key was not accepted.",
  remember: "Stay signed in on this device",
  readOnly: "Read-only",
  theme: "Switch between light and dark",
  order: "Order",
  oldest: "Oldest first",
  urgent: "Most urgent first",
  allClear: "Nothing is waiting for you",
  allClearHelp: "New requests appear here by themselves.",
  choose: "Choose a request",
  chooseHelp: "Its details and your choices appear here.",
  request: "Request",
  asked: (when: string) => `Asked ${when}`,
  due: (when: string) => `Due ${when}`,
  back: "All requests",
  next: "Next request",
  previousPage: "Previous",
  nextPage: "Next",
  followUp: "This request has another question",
  sent: "Your answer was recorded",
  answered: "Already answered",
  answeredBy: (who: string) => `Already answered by ${who}`,
  notUsed: "Your answer was not used.",
  gone: "This request is no longer waiting",
  goneHelp: "Its deadline may have passed, or it was withdrawn.",
  runFailed: (why: string) => `The workflow could not go on with this answer: ${why}`,
  isReadOnly: "This server only reads the database, so it takes no answers.",
  isViewer: "Your key can read this request, but not answer it.",
  notServed: (graph: string) =>
    `This server does not run the graph “${graph}”, so it cannot take the answer. ` +
    `Whoever runs it can add the graph under that name: rotonda serve ${graph}=MODULE:GRAPH`,
  answer: "Your answer",
  send: "Send",
  yes: "Yes",
  no: "No",
  onePerLine: "One per line",
  badJson: "This is not valid JSON.",
  fillOne: "Fill in what should change.",
  hiddenValue: "A hidden value has to be typed again before this can be sent.",
  message: "Message",
  showMore: (count: number) => `Show more (${count})`,
  /** Common names of choices and fields. Any other is shown as its author wrote it. */
  words: {} as Record<string, string>,
};

const es: typeof en = {
  inbox: "Bandeja",
  loading: "Cargando…",
  failed: "No se ha podido cargar",
  tryAgain: "Reintentar",
  unreachable: "No hay conexión con el servidor.",
  reconnecting: "No hay conexión con el servidor. Reconectando…",
  signIn: "Iniciar sesión",
  signOut: "Salir",
  key: "Clave de acceso",
  keyHelp: "Pídela a quien administra este servidor.",
  keyRefused: "Esa clave no es válida.",
  remember: "Mantener la sesión en este dispositivo",
  readOnly: "Solo lectura",
  theme: "Cambiar entre claro y oscuro",
  order: "Orden",
  oldest: "Más antiguas primero",
  urgent: "Más urgentes primero",
  allClear: "No tienes nada pendiente",
  allClearHelp: "Las solicitudes nuevas aparecerán aquí.",
  choose: "Elige una solicitud",
  chooseHelp: "Aquí verás sus detalles y tus opciones.",
  request: "Solicitud",
  asked: (when) => `Recibida ${when}`,
  due: (when) => `Vence ${when}`,
  back: "Todas las solicitudes",
  next: "Siguiente solicitud",
  previousPage: "Anterior",
  nextPage: "Siguiente",
  followUp: "Esta solicitud tiene otra pregunta",
  sent: "Tu respuesta se ha registrado",
  answered: "Ya tiene respuesta",
  answeredBy: (who) => `Ya respondió ${who}`,
  notUsed: "Tu respuesta no se ha usado.",
  gone: "Esta solicitud ya no está pendiente",
  goneHelp: "Puede que haya vencido o que se haya retirado.",
  runFailed: (why) => `El proceso no ha podido continuar con esta respuesta: ${why}`,
  isReadOnly: "Este servidor solo lee la base de datos, así que no acepta respuestas.",
  isViewer: "Tu clave permite leer esta solicitud, pero no responderla.",
  notServed: (graph) =>
    `Este servidor no ejecuta el grafo «${graph}», así que no puede aceptar la respuesta. ` +
    `Quien lo administra puede añadirlo con ese nombre: rotonda serve ${graph}=MÓDULO:GRAFO`,
  answer: "Tu respuesta",
  send: "Enviar",
  yes: "Sí",
  no: "No",
  onePerLine: "Uno por línea",
  badJson: "No es un JSON válido.",
  fillOne: "Rellena lo que deba cambiar.",
  hiddenValue: "Hay que volver a escribir un valor oculto antes de enviar.",
  message: "Mensaje",
  showMore: (count) => `Mostrar más (${count})`,
  words: {
    accept: "Aceptar",
    amount: "Importe",
    answer: "Respuesta",
    approve: "Aprobar",
    by: "Por",
    cancel: "Cancelar",
    category: "Categoría",
    comment: "Comentario",
    currency: "Moneda",
    date: "Fecha",
    deny: "Denegar",
    description: "Descripción",
    edit: "Editar",
    employee: "Empleado",
    name: "Nombre",
    needs: "Requiere",
    note: "Nota",
    problem: "Problema",
    question: "Pregunta",
    reason: "Motivo",
    receipt: "Recibo",
    reject: "Rechazar",
    report: "Informe",
    respond: "Responder",
    return: "Devolver",
    stop: "Detener",
    why: "Por qué",
    yes: "Sí",
  },
};

export const LANGUAGE_KEY = "rotonda.language";

export function language(): "en" | "es" {
  if (segments()[0] !== "inbox") return "en";
  const wanted = param("lang") || localStorage.getItem(LANGUAGE_KEY) || navigator.language;
  return wanted.startsWith("es") ? "es" : "en";
}

export const t = () => ({ en, es })[language()];

/** `due_date` as "Due date". */
export function label(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ");
  const known = t().words;
  if (Object.hasOwn(known, words.toLowerCase())) return known[words.toLowerCase()] ?? words;
  return words === "id" ? "ID" : words.charAt(0).toUpperCase() + words.slice(1);
}

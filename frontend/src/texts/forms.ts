const en = {
  answer: "Your answer",
  send: "Send",
  yes: "Yes",
  no: "No",
  onePerLine: "One per line",
  badJson: "This is not valid JSON.",
  fillOne: "Fill in what should change.",
  hiddenValue: "A hidden value has to be typed again before this can be sent.",
  message: "Message",
};

const es: typeof en = {
  answer: "Tu respuesta",
  send: "Enviar",
  yes: "Sí",
  no: "No",
  onePerLine: "Uno por línea",
  badJson: "No es un JSON válido.",
  fillOne: "Rellena lo que deba cambiar.",
  hiddenValue: "Hay que volver a escribir un valor oculto antes de enviar.",
  message: "Mensaje",
};

export const forms = { en, es };

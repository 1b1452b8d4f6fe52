import { storedKey, storeKey } from "../api";
import { onSubmit } from "../forms/useForm";
import { t } from "../language";
import { Problem } from "../ui/states";

export function SignIn() {
  const submit = onSubmit((data) => storeKey(String(data.get("key")).trim(), data.has("remember")));
  return (
    <form class="card sign-in stack" onSubmit={submit}>
      <h1>{t().signIn}</h1>
      <Problem error={storedKey() ? new Error(t().keyRefused) : undefined} />
      <label class="field">
        <span>{t().key}</span>
        <input name="key" type="password" autocomplete="current-password" pattern="[ -~]+" required />
        <small>{t().keyHelp}</small>
      </label>
      <label class="tick">
        <input name="remember" type="checkbox" /> {t().remember}
      </label>
      <button type="submit" class="primary">
        {t().signIn}
      </button>
    </form>
  );
}

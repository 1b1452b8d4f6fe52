SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.rotonda_checkpoints (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    parent_id text COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    spans bytea NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.rotonda_fleet_callers (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rotonda_fleet_events (
    source text NOT NULL COLLATE pg_catalog."C",
    last bigint NOT NULL,
    stored_at double precision NOT NULL,
    batch text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rotonda_fleet_nodes (
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    run_id text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    carrier text NOT NULL COLLATE pg_catalog."C",
    updated_at double precision NOT NULL,
    attempt bigint NOT NULL,
    request bytea NOT NULL,
    reply bytea
);
ALTER TABLE public.rotonda_fleet_nodes ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.rotonda_fleet_nodes_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.rotonda_fleet_reminders (
    name text NOT NULL COLLATE pg_catalog."C",
    until double precision NOT NULL
);
CREATE TABLE public.rotonda_fleet_schedules (
    cron_id text NOT NULL COLLATE pg_catalog."C",
    updated_at double precision NOT NULL
);
CREATE TABLE public.rotonda_formats (
    part text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL
);
CREATE TABLE public.rotonda_runs (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    head text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rotonda_server_answers (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    interrupt_id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    answered_by text COLLATE pg_catalog."C",
    answered_at double precision NOT NULL,
    settled_at double precision
);
CREATE TABLE public.rotonda_server_assistant_versions (
    assistant_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    graph_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    description text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    metadata text NOT NULL COLLATE pg_catalog."C",
    request text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL
);
CREATE TABLE public.rotonda_server_assistants (
    assistant_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    graph_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    description text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    metadata text NOT NULL COLLATE pg_catalog."C",
    request text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL
);
CREATE TABLE public.rotonda_server_crons (
    cron_id text NOT NULL COLLATE pg_catalog."C",
    assistant_id text NOT NULL COLLATE pg_catalog."C",
    thread_id text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    schedule text NOT NULL COLLATE pg_catalog."C",
    timezone text COLLATE pg_catalog."C",
    enabled bigint NOT NULL,
    end_time double precision,
    next_run_date double precision,
    metadata text NOT NULL COLLATE pg_catalog."C",
    request text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL
);
CREATE TABLE public.rotonda_server_keys (
    key_id text NOT NULL COLLATE pg_catalog."C",
    identity text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    revoked_at double precision
);
CREATE TABLE public.rotonda_server_outbox (
    run_id text NOT NULL COLLATE pg_catalog."C",
    thread_id text NOT NULL COLLATE pg_catalog."C",
    due_at double precision NOT NULL,
    attempts bigint NOT NULL,
    request text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rotonda_server_runs (
    run_id text NOT NULL COLLATE pg_catalog."C",
    thread_id text NOT NULL COLLATE pg_catalog."C",
    assistant_id text NOT NULL COLLATE pg_catalog."C",
    graph_id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    started_by text COLLATE pg_catalog."C",
    multitask_strategy text NOT NULL COLLATE pg_catalog."C",
    temporary bigint NOT NULL,
    idempotency_key text COLLATE pg_catalog."C",
    request_digest text COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    start_at double precision NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    attempt bigint NOT NULL,
    cancel text COLLATE pg_catalog."C",
    metadata text NOT NULL COLLATE pg_catalog."C",
    outcome text COLLATE pg_catalog."C",
    request text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rotonda_server_tenant (
    seat bigint NOT NULL,
    token text NOT NULL COLLATE pg_catalog."C",
    process text NOT NULL COLLATE pg_catalog."C",
    beats bigint NOT NULL
);
CREATE TABLE public.rotonda_server_threads (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    metadata text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    ttl_minutes double precision,
    ttl_strategy text COLLATE pg_catalog."C",
    expires_at double precision
);
CREATE TABLE public.rotonda_shapes (
    digest text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL
);
CREATE TABLE public.rotonda_store (
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    lifetime bigint,
    expires_at bigint,
    marks text COLLATE pg_catalog."C",
    value bytea NOT NULL
);
CREATE TABLE public.rotonda_store_vectors (
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    place bigint NOT NULL,
    embedding real[] NOT NULL
);
CREATE TABLE public.rotonda_tasks (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    checkpoint_id text NOT NULL COLLATE pg_catalog."C",
    slot text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL
);
CREATE TABLE public.rotonda_threads (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    status text COLLATE pg_catalog."C",
    changed_at double precision,
    head text COLLATE pg_catalog."C",
    graph text COLLATE pg_catalog."C",
    version text COLLATE pg_catalog."C",
    input_digest text COLLATE pg_catalog."C",
    wake_at double precision,
    expires_at double precision,
    ttl double precision,
    token bigint NOT NULL,
    holder text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    held_until double precision NOT NULL,
    spend text COLLATE pg_catalog."C",
    metadata text COLLATE pg_catalog."C",
    interrupts bytea
);
CREATE TABLE public.rotonda_values (
    thread_id text NOT NULL COLLATE pg_catalog."C",
    chain bigint NOT NULL,
    id bigint NOT NULL,
    previous bigint NOT NULL,
    body bytea NOT NULL
);
INSERT INTO public.rotonda_checkpoints VALUES ('paused', '', '1f2039b9-e5e6-6d7f-8f9f-6e0372938641', NULL, 'input', '\x', '\x98ffcb41daccf408d7bdac81a36c6f67c40190939192a95f5f73746172745f5f9192a6616d6f756e74c403cd2328809090c47283a672756e5f6964d92432353133626339612d366539312d346564312d396530322d386564336566623761326430a867726170685f6964a7657870656e7365ac617373697374616e745f6964d92434303839343036362d373763642d356630332d613562612d3138643364333530653034338081a57368617065b03562353633323666643037643061363500f410f099');
INSERT INTO public.rotonda_checkpoints VALUES ('paused', '', '1f2039b9-e5e7-6507-8f9f-6e0372938641', '1f2039b9-e5e6-6d7f-8f9f-6e0372938641', 'loop', '\x', '\x9800cb41daccf408d7c0c082a36c6f67c40190a6616d6f756e74c403cd23289391a5636865636b8090919aa95f5f73746172745f5fa95f5f73746172745f5f9192a6616d6f756e74910090c3cb41daccf408d7bffbcb3ef1c0000000000001c0c0c47283a672756e5f6964d92432353133626339612d366539312d346564312d396530322d386564336566623761326430a867726170685f6964a7657870656e7365ac617373697374616e745f6964d92434303839343036362d373763642d356630332d613562612d3138643364333530653034338081a57368617065b03562353633323666643037643061363500846e0e42');
INSERT INTO public.rotonda_checkpoints VALUES ('paused', '', '1f2039b9-e5ed-67bc-8f9f-6e0372938641', '1f2039b9-e5e7-6507-8f9f-6e0372938641', 'loop', '\x', '\x9801cb41daccf408d7ea2982a36c6f67c40791a5636865636ba6616d6f756e74c403cd23289391a361736b8090919aa5636865636ba5636865636b9192a36c6f67c40791a5636865636b90c3cb41daccf408d7e478cb3f3454000000000001c0c0c47283a672756e5f6964d92432353133626339612d366539312d346564312d396530322d386564336566623761326430a867726170685f6964a7657870656e7365ac617373697374616e745f6964d92434303839343036362d373763642d356630332d613562612d3138643364333530653034338081a57368617065b03562353633323666643037643061363500d89a7c9f');
INSERT INTO public.rotonda_checkpoints VALUES ('cut-off', '', '1f2039b9-e6eb-6110-8f9f-6e0372938641', NULL, 'input', '\x', '\x98ffcb41daccf408de8ff781a36c6f67c40190939192a95f5f73746172745f5f90809090c47283a672756e5f6964d92433636165383363652d333361362d343061632d386362622d393662396566376134383834a867726170685f6964a773616d706c6564ac617373697374616e745f6964d92466366330313363382d356239332d353236642d396361342d6630663166353437333664648081a57368617065b030336430343639356337373762373666009256d0c3');
INSERT INTO public.rotonda_checkpoints VALUES ('cut-off', '', '1f2039b9-e6eb-6748-8f9f-6e0372938641', '1f2039b9-e6eb-6110-8f9f-6e0372938641', 'loop', '\x', '\x9800cb41daccf408de928681a36c6f67c401909391a5636865636b8090919aa95f5f73746172745f5fa95f5f73746172745f5f9090c3cb41daccf408de91dbcb3ee880000000000001c0c0c47283a672756e5f6964d92433636165383363652d333361362d343061632d386362622d393662396566376134383834a867726170685f6964a773616d706c6564ac617373697374616e745f6964d92466366330313363382d356239332d353236642d396361342d6630663166353437333664648081a57368617065b03033643034363935633737376237366600b3a87396');
INSERT INTO public.rotonda_checkpoints VALUES ('cut-off', '', '1f2039b9-e6ef-64bb-8f9f-6e0372938641', '1f2039b9-e6eb-6748-8f9f-6e0372938641', 'loop', '\x', '\x9801cb41daccf408deac5581a36c6f67c40791a5636865636b939294a56761746564c40881a467617465a16190c094a56761746564c40881a467617465a16290c08090919aa5636865636ba5636865636b9192a36c6f67c40791a5636865636b9291a5676174656491a56761746564c3cb41daccf408dea301cb3f3e8c000000000001c0c0c47283a672756e5f6964d92433636165383363652d333361362d343061632d386362622d393662396566376134383834a867726170685f6964a773616d706c6564ac617373697374616e745f6964d92466366330313363382d356239332d353236642d396361342d6630663166353437333664648081a57368617065b03033643034363935633737376237366600966de943');
INSERT INTO public.rotonda_fleet_callers VALUES ('paused', 'purchase', '2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0');
INSERT INTO public.rotonda_fleet_events VALUES ('2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0', 1099511627780, 1798557731.377267, '{"events": [["metadata", "{\"run_id\":\"2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0\",\"thread_id\":\"paused\",\"attempt\":1}"], ["values", "{\"amount\":9000,\"log\":[]}"], ["values", "{\"amount\":9000,\"log\":[\"check\"]}"], ["values", "{\"amount\":9000,\"log\":[\"check\"],\"__interrupt__\":[{\"value\":{\"amount\":9000},\"id\":\"d2d6f61ecf8352bcd0fb833320e923aa\",\"response_schema\":null,\"deadline\":null,\"is_timer\":false}]}"]]}');
INSERT INTO public.rotonda_fleet_events VALUES ('3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', 1099511627778, 1798557731.49557, '{"events": [["metadata", "{\"run_id\":\"3cae83ce-33a6-40ac-8cbb-96b9ef7a4884\",\"thread_id\":\"cut-off\",\"attempt\":1}"], ["updates", "{\"check\":{\"log\":[\"check\"]}}"]]}');
INSERT INTO public.rotonda_fleet_nodes OVERRIDING SYSTEM VALUE VALUES ('3cae83ce-33a6-40ac-8cbb-96b9ef7a4884/5fc71409-fd7b-427b-06ef-6505f973f2a5/1', 2, '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', 'gpu', '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884/9ce542ac3a5d/2/2', 1798557731.564208, 1, '\x87a47061746891a56761746564a776657273696f6ec0a5696e70757481a467617465a162a86964656e74697479c77e0496d92435666337313430392d666437622d343237622d303665662d363530356639373366326135a23a31d92431663230333962392d653665662d363462622d386639662d366530333732393338363431d92a67617465643a35666337313430392d666437622d343237622d303665662d3635303566393733663261350201a7616e737765727380ac616e737765725f6e6f74657380a9646561646c696e657380007bd0fe7c', NULL);
INSERT INTO public.rotonda_fleet_nodes OVERRIDING SYSTEM VALUE VALUES ('3cae83ce-33a6-40ac-8cbb-96b9ef7a4884/ebfafe2c-b019-6b62-4a4f-b4a0f30d676b/1', 1, '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', 'gpu', '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884/9ce542ac3a5d/1/2', 1798557731.5126, 1, '\x', '\x86a6726573756c7481a36c6f6791a56761746564a6707573686564d40490a57573616765c0af636f756e7465645f7265706c69657390ae756e7072696365645f6d6f64656cc0af726566757365645f616e73776572739000d4a1b46e');
INSERT INTO public.rotonda_fleet_reminders VALUES ('sweep', 1798557733.004543);
INSERT INTO public.rotonda_fleet_reminders VALUES ('expire', 1798557761.206619);
INSERT INTO public.rotonda_fleet_schedules VALUES ('88f7dceb-36c2-4c92-a056-0fc056b765be', 1798557730.783969);
INSERT INTO public.rotonda_formats VALUES ('checkpoints', 1);
INSERT INTO public.rotonda_formats VALUES ('server', 1);
INSERT INTO public.rotonda_formats VALUES ('fleet', 1);
INSERT INTO public.rotonda_formats VALUES ('store', 1);
INSERT INTO public.rotonda_runs VALUES ('paused', '2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0', '1f2039b9-e5ed-67bc-8f9f-6e0372938641');
INSERT INTO public.rotonda_runs VALUES ('cut-off', '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', '1f2039b9-e6eb-6748-8f9f-6e0372938641');
INSERT INTO public.rotonda_server_assistant_versions VALUES ('40894066-77cd-5f03-a5ba-18d3d350e043', 1, 'expense', 'expense', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7044134, 1798557730.7044134);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('883fe271-5f5b-5ff8-bdb3-ffa96e7a6865', 1, 'steps', 'steps', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704517, 1798557730.704517);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('f022e24f-927c-5f4b-b37b-e5d210c1bce7', 1, 'placed', 'placed', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045326, 1798557730.7045326);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('3ef342c3-9806-589d-9673-97803933fc08', 1, 'placed_steps', 'placed_steps', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704542, 1798557730.704542);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('f6c013c8-5b93-526d-9ca4-f0f1f54736dd', 1, 'sampled', 'sampled', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045496, 1798557730.7045496);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('a766c8c9-4e22-50fd-a904-9700874e8db2', 1, 'scattered', 'scattered', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045565, 1798557730.7045565);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('53c8f7de-2cf6-5bdd-8e6f-55e16a428d5e', 1, 'nested', 'nested', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704567, 1798557730.704567);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('7342cb7b-315f-5494-924e-c2718e0a84cf', 1, 'flaky', 'flaky', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045858, 1798557730.7045858);
INSERT INTO public.rotonda_server_assistant_versions VALUES ('3759fa7d-7234-561e-9f9d-9117a2908cba', 1, 'versioned', 'versioned', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7046041, 1798557730.7046041);
INSERT INTO public.rotonda_server_assistants VALUES ('40894066-77cd-5f03-a5ba-18d3d350e043', 1, 'expense', 'expense', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7044134, 1798557730.7044134);
INSERT INTO public.rotonda_server_assistants VALUES ('883fe271-5f5b-5ff8-bdb3-ffa96e7a6865', 1, 'steps', 'steps', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704517, 1798557730.704517);
INSERT INTO public.rotonda_server_assistants VALUES ('f022e24f-927c-5f4b-b37b-e5d210c1bce7', 1, 'placed', 'placed', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045326, 1798557730.7045326);
INSERT INTO public.rotonda_server_assistants VALUES ('3ef342c3-9806-589d-9673-97803933fc08', 1, 'placed_steps', 'placed_steps', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704542, 1798557730.704542);
INSERT INTO public.rotonda_server_assistants VALUES ('f6c013c8-5b93-526d-9ca4-f0f1f54736dd', 1, 'sampled', 'sampled', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045496, 1798557730.7045496);
INSERT INTO public.rotonda_server_assistants VALUES ('a766c8c9-4e22-50fd-a904-9700874e8db2', 1, 'scattered', 'scattered', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045565, 1798557730.7045565);
INSERT INTO public.rotonda_server_assistants VALUES ('53c8f7de-2cf6-5bdd-8e6f-55e16a428d5e', 1, 'nested', 'nested', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.704567, 1798557730.704567);
INSERT INTO public.rotonda_server_assistants VALUES ('7342cb7b-315f-5494-924e-c2718e0a84cf', 1, 'flaky', 'flaky', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7045858, 1798557730.7045858);
INSERT INTO public.rotonda_server_assistants VALUES ('3759fa7d-7234-561e-9f9d-9117a2908cba', 1, 'versioned', 'versioned', NULL, NULL, '{"created_by": "system"}', '{"config": {}, "context": {}}', 1798557730.7046041, 1798557730.7046041);
INSERT INTO public.rotonda_server_crons VALUES ('88f7dceb-36c2-4c92-a056-0fc056b765be', '883fe271-5f5b-5ff8-bdb3-ffa96e7a6865', NULL, 'local', '0 0 29 2 *', NULL, 1, NULL, 1835395200, '{}', '{"input": {}, "assistant_id": "883fe271-5f5b-5ff8-bdb3-ffa96e7a6865"}', 1798557730.7831354, 1798557730.783969);
INSERT INTO public.rotonda_server_runs VALUES ('2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0', 'paused', '40894066-77cd-5f03-a5ba-18d3d350e043', 'expense', NULL, NULL, 'enqueue', 0, '[null, "workflow purchase"]', '671f1a36f4107c0f8b3ca51773cb7a8df307101cfd3f2d56b54cab74e21e75e4', 1798557731.307559, 1798557731.3780835, 1798557731.307559, 'success', 1, NULL, '{}', NULL, '{"input": {"amount": 9000}, "checkpoint": {}, "config": {}, "context": null, "stream_mode": ["values"]}');
INSERT INTO public.rotonda_server_runs VALUES ('3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', 'cut-off', 'f6c013c8-5b93-526d-9ca4-f0f1f54736dd', 'sampled', 'local', 'local', 'enqueue', 0, NULL, NULL, 1798557731.4087107, 1798557731.4737856, 1798557731.4087107, 'running', 1, NULL, '{}', NULL, '{"input": {}, "checkpoint": {}, "config": {}, "context": null, "stream_mode": ["updates"]}');
INSERT INTO public.rotonda_server_threads VALUES ('paused', NULL, '{"graph_id": "expense", "assistant_id": "40894066-77cd-5f03-a5ba-18d3d350e043"}', 1798557731.3118281, 1798557731.3118281, NULL, 'delete', NULL);
INSERT INTO public.rotonda_server_threads VALUES ('cut-off', 'local', '{"graph_id": "sampled", "assistant_id": "f6c013c8-5b93-526d-9ca4-f0f1f54736dd"}', 1798557731.4143085, 1798557731.4143085, NULL, 'delete', NULL);
INSERT INTO public.rotonda_shapes VALUES ('5b56326fd07d0a65', '\x7b226e616d65223a2022657870656e7365222c202276657273696f6e223a206e756c6c2c2022736563726574223a205b5d2c20226772617068223a207b226e6f646573223a205b7b226964223a20225f5f73746172745f5f222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a20225f5f73746172745f5f227d7d2c207b226964223a2022636865636b222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a2022636865636b227d7d2c207b226964223a202261736b222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a202261736b227d7d2c207b226964223a2022706179222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a2022706179227d7d2c207b226964223a20225f5f656e645f5f227d5d2c20226564676573223a205b7b22736f75726365223a20225f5f73746172745f5f222c2022746172676574223a2022636865636b227d2c207b22736f75726365223a202261736b222c2022746172676574223a2022706179227d2c207b22736f75726365223a2022636865636b222c2022746172676574223a202261736b227d2c207b22736f75726365223a2022706179222c2022746172676574223a20225f5f656e645f5f227d5d7d7d');
INSERT INTO public.rotonda_shapes VALUES ('03d04695c777b76f', '\x7b226e616d65223a202273616d706c6564222c202276657273696f6e223a206e756c6c2c2022736563726574223a205b5d2c20226772617068223a207b226e6f646573223a205b7b226964223a20225f5f73746172745f5f222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a20225f5f73746172745f5f227d7d2c207b226964223a2022636865636b222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a2022636865636b227d7d2c207b226964223a20226761746564222c202274797065223a202272756e6e61626c65222c202264617461223a207b226964223a205b226275696c74696e73222c202266756e6374696f6e225d2c20226e616d65223a20226761746564227d7d2c207b226964223a20225f5f656e645f5f227d5d2c20226564676573223a205b7b22736f75726365223a20225f5f73746172745f5f222c2022746172676574223a2022636865636b227d2c207b22736f75726365223a2022636865636b222c2022746172676574223a20225f5f656e645f5f227d5d7d7d');
INSERT INTO public.rotonda_tasks VALUES ('paused', '', '1f2039b9-e5ed-67bc-8f9f-6e0372938641', 'ask', '\x9aa361736ba361736bc090c2cb41daccf408d7fb56cb3f21a8000000000001c093c0c47b91c7772894b7726f746f6e64612e74797065733a496e7465727275707485a576616c756581a6616d6f756e74cd2328a26964d9206432643666363165636638333532626364306662383333333230653932336161af726573706f6e73655f736368656d61c0a8646561646c696e65c0a869735f74696d6572c2c0c0c00021bd6b5f');
INSERT INTO public.rotonda_threads VALUES ('paused', 1798557731.367197, 1798557731.375426, 'interrupted', 1798557731.375426, '1f2039b9-e5ed-67bc-8f9f-6e0372938641', 'expense', NULL, 'key 2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0', NULL, NULL, NULL, 6380982464652746809, NULL, '2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0', 1798557761.368029, '{"calls": 0, "input_tokens": 0, "output_tokens": 0, "cost": 0.0, "unpriced_calls": 0, "steps": 2, "seconds": 0.005118551000009575}', '{"run_id": "2513bc9a-6e91-4ed1-9e02-8ed3efb7a2d0", "graph_id": "expense", "assistant_id": "40894066-77cd-5f03-a5ba-18d3d350e043"}', '\x91c7772894b7726f746f6e64612e74797065733a496e7465727275707485a576616c756581a6616d6f756e74cd2328a26964d9206432643666363165636638333532626364306662383333333230653932336161af726573706f6e73655f736368656d61c0a8646561646c696e65c0a869735f74696d6572c2c0c0007aa1f35f');
INSERT INTO public.rotonda_threads VALUES ('cut-off', 1798557731.4755805, 1798557731.4794068, 'running', 1798557731.4777625, '1f2039b9-e6ef-64bb-8f9f-6e0372938641', 'sampled', NULL, 'key 3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', NULL, NULL, NULL, 3089569564448153547, 'be84ca1b470c4be3ad4e6f09 11442 70022', '3cae83ce-33a6-40ac-8cbb-96b9ef7a4884', 1798557761.475822, NULL, '{"run_id": "3cae83ce-33a6-40ac-8cbb-96b9ef7a4884", "graph_id": "sampled", "assistant_id": "f6c013c8-5b93-526d-9ca4-f0f1f54736dd"}', NULL);
SELECT pg_catalog.setval('public.rotonda_fleet_nodes_number_seq', 2, true);
ALTER TABLE ONLY public.rotonda_checkpoints
    ADD CONSTRAINT rotonda_checkpoints_pkey PRIMARY KEY (thread_id, namespace, id);
ALTER TABLE ONLY public.rotonda_fleet_callers
    ADD CONSTRAINT rotonda_fleet_callers_pkey PRIMARY KEY (thread_id, key);
ALTER TABLE ONLY public.rotonda_fleet_events
    ADD CONSTRAINT rotonda_fleet_events_pkey PRIMARY KEY (source, last);
ALTER TABLE ONLY public.rotonda_fleet_nodes
    ADD CONSTRAINT rotonda_fleet_nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.rotonda_fleet_reminders
    ADD CONSTRAINT rotonda_fleet_reminders_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.rotonda_fleet_schedules
    ADD CONSTRAINT rotonda_fleet_schedules_pkey PRIMARY KEY (cron_id);
ALTER TABLE ONLY public.rotonda_formats
    ADD CONSTRAINT rotonda_formats_pkey PRIMARY KEY (part);
ALTER TABLE ONLY public.rotonda_runs
    ADD CONSTRAINT rotonda_runs_pkey PRIMARY KEY (thread_id, idempotency_key);
ALTER TABLE ONLY public.rotonda_server_answers
    ADD CONSTRAINT rotonda_server_answers_pkey PRIMARY KEY (thread_id, interrupt_id);
ALTER TABLE ONLY public.rotonda_server_assistant_versions
    ADD CONSTRAINT rotonda_server_assistant_versions_pkey PRIMARY KEY (assistant_id, version);
ALTER TABLE ONLY public.rotonda_server_assistants
    ADD CONSTRAINT rotonda_server_assistants_pkey PRIMARY KEY (assistant_id);
ALTER TABLE ONLY public.rotonda_server_crons
    ADD CONSTRAINT rotonda_server_crons_pkey PRIMARY KEY (cron_id);
ALTER TABLE ONLY public.rotonda_server_keys
    ADD CONSTRAINT rotonda_server_keys_pkey PRIMARY KEY (key_id);
ALTER TABLE ONLY public.rotonda_server_outbox
    ADD CONSTRAINT rotonda_server_outbox_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.rotonda_server_runs
    ADD CONSTRAINT rotonda_server_runs_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.rotonda_server_tenant
    ADD CONSTRAINT rotonda_server_tenant_pkey PRIMARY KEY (seat);
ALTER TABLE ONLY public.rotonda_server_threads
    ADD CONSTRAINT rotonda_server_threads_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY public.rotonda_shapes
    ADD CONSTRAINT rotonda_shapes_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.rotonda_store
    ADD CONSTRAINT rotonda_store_pkey PRIMARY KEY (namespace, key);
ALTER TABLE ONLY public.rotonda_store_vectors
    ADD CONSTRAINT rotonda_store_vectors_pkey PRIMARY KEY (namespace, key, place);
ALTER TABLE ONLY public.rotonda_tasks
    ADD CONSTRAINT rotonda_tasks_pkey PRIMARY KEY (thread_id, namespace, checkpoint_id, slot);
ALTER TABLE ONLY public.rotonda_threads
    ADD CONSTRAINT rotonda_threads_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY public.rotonda_values
    ADD CONSTRAINT rotonda_values_pkey PRIMARY KEY (thread_id, chain, id);
CREATE INDEX rotonda_fleet_nodes_taken ON public.rotonda_fleet_nodes USING btree (carrier) WHERE ((attempt > 0) AND (reply IS NULL));
CREATE INDEX rotonda_fleet_nodes_waiting ON public.rotonda_fleet_nodes USING btree (run_id, queue, number) WHERE (attempt = 0);
CREATE INDEX rotonda_server_crons_by_date ON public.rotonda_server_crons USING btree (next_run_date);
CREATE INDEX rotonda_server_crons_by_thread ON public.rotonda_server_crons USING btree (thread_id);
CREATE INDEX rotonda_server_library_threads_by_age ON public.rotonda_threads USING btree (created_at);
CREATE INDEX rotonda_server_outbox_by_time ON public.rotonda_server_outbox USING btree (due_at);
CREATE INDEX rotonda_server_runs_active ON public.rotonda_server_runs USING btree (thread_id, status) WHERE (status = ANY (ARRAY['pending'::text, 'running'::text]));
CREATE UNIQUE INDEX rotonda_server_runs_by_key ON public.rotonda_server_runs USING btree (idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX rotonda_server_runs_by_thread ON public.rotonda_server_runs USING btree (thread_id, created_at);
CREATE INDEX rotonda_server_runs_temporary ON public.rotonda_server_runs USING btree (updated_at) WHERE (temporary = 1);
CREATE INDEX rotonda_server_threads_by_age ON public.rotonda_server_threads USING btree (created_at);
CREATE INDEX rotonda_server_threads_by_expiry ON public.rotonda_server_threads USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX rotonda_server_threads_by_owner ON public.rotonda_server_threads USING btree (owner, created_at);
CREATE INDEX rotonda_store_expiry ON public.rotonda_store USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX rotonda_threads_by_expiry ON public.rotonda_threads USING btree (status, expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX rotonda_threads_by_status ON public.rotonda_threads USING btree (status, changed_at, thread_id) WHERE (status IS NOT NULL);
CREATE INDEX rotonda_threads_by_wake ON public.rotonda_threads USING btree (status, wake_at) WHERE (wake_at IS NOT NULL);

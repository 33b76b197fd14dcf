--
-- PostgreSQL database dump
--

\restrict 4Tjok4PTCNWv8FKDfnJWeSND7eHBbblkfudrKzNEMqgMl4eALDSPaK3aAmwd7Zn

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: capsa; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA capsa;


--
-- Name: capsule_events_no_delete(); Type: FUNCTION; Schema: capsa; Owner: -
--

CREATE FUNCTION capsa.capsule_events_no_delete() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capsa'
    AS $$ BEGIN IF EXISTS (SELECT 1 FROM capsules WHERE scope_id = old.scope_id AND id = old.capsule_id)
 THEN RAISE EXCEPTION 'capsule events are append only'; END IF; RETURN coalesce(new, old); END $$;


--
-- Name: capsule_events_no_replace(); Type: FUNCTION; Schema: capsa; Owner: -
--

CREATE FUNCTION capsa.capsule_events_no_replace() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capsa'
    AS $$ BEGIN IF EXISTS (SELECT 1 FROM capsule_events WHERE scope_id = new.scope_id AND id = new.id)
 THEN RAISE EXCEPTION 'capsule events are append only'; END IF; RETURN coalesce(new, old); END $$;


--
-- Name: capsule_events_no_update(); Type: FUNCTION; Schema: capsa; Owner: -
--

CREATE FUNCTION capsa.capsule_events_no_update() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capsa'
    AS $$ BEGIN IF old.other_id IS NULL
    OR EXISTS (SELECT 1 FROM capsules WHERE scope_id = old.scope_id AND id = old.other_id)
 THEN RAISE EXCEPTION 'capsule events are append only'; END IF; RETURN coalesce(new, old); END $$;


--
-- Name: capsule_spores_erase(); Type: FUNCTION; Schema: capsa; Owner: -
--

CREATE FUNCTION capsa.capsule_spores_erase() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capsa'
    AS $$ BEGIN IF true THEN     UPDATE capsule_cases SET spore_id = NULL WHERE scope_id = old.scope_id AND spore_id = old.id; END IF; RETURN coalesce(new, old); END $$;


--
-- Name: capsules_erase(); Type: FUNCTION; Schema: capsa; Owner: -
--

CREATE FUNCTION capsa.capsules_erase() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capsa'
    AS $$ BEGIN IF true THEN     DELETE FROM capsule_events WHERE scope_id = old.scope_id AND capsule_id = old.id;
    UPDATE capsule_events SET result = '(forgotten)', other_id = NULL, detail = NULL
        WHERE scope_id = old.scope_id AND other_id = old.id;
    UPDATE capsules SET supersedes = NULL WHERE scope_id = old.scope_id AND supersedes = old.id;
    DELETE FROM capsule_links WHERE scope_id = old.scope_id AND from_capsule = old.id;
    DELETE FROM capsule_links WHERE scope_id = old.scope_id AND to_capsule = old.id;
    DELETE FROM capsule_cases WHERE scope_id = old.scope_id AND consumed_by = old.id;
    DELETE FROM capsule_spores WHERE scope_id = old.scope_id AND consumed_by = old.id; END IF; RETURN coalesce(new, old); END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: capsa_format; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsa_format (
    version bigint NOT NULL
);


--
-- Name: capsule_cases; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsule_cases (
    scope_id bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    inputs text NOT NULL COLLATE pg_catalog."C",
    output text NOT NULL COLLATE pg_catalog."C",
    result text NOT NULL COLLATE pg_catalog."C",
    change text NOT NULL COLLATE pg_catalog."C",
    outcome text NOT NULL COLLATE pg_catalog."C",
    context_key text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    spore_id text COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    consumed_by text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    consumed_at bigint,
    actor text NOT NULL COLLATE pg_catalog."C",
    reason text COLLATE pg_catalog."C",
    content_key bigint NOT NULL
);
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN inputs SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN output SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN result SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN change SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN outcome SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN context_key SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN source SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN spore_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN status SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN consumed_by SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN actor SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_cases ALTER COLUMN reason SET STATISTICS 0;


--
-- Name: capsule_events; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsule_events (
    scope_id bigint NOT NULL,
    id bigint NOT NULL,
    capsule_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    context_key text NOT NULL COLLATE pg_catalog."C",
    context text NOT NULL COLLATE pg_catalog."C",
    result text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    actor text NOT NULL COLLATE pg_catalog."C",
    context_fold text NOT NULL COLLATE pg_catalog."C",
    other_id text COLLATE pg_catalog."C",
    detail text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN capsule_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN event_type SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN context_key SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN context SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN result SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN source SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN actor SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN context_fold SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN other_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_events ALTER COLUMN detail SET STATISTICS 0;


--
-- Name: capsule_links; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsule_links (
    scope_id bigint NOT NULL,
    from_capsule text NOT NULL COLLATE pg_catalog."C",
    to_capsule text NOT NULL COLLATE pg_catalog."C",
    relation text NOT NULL COLLATE pg_catalog."C",
    notes text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    resolution text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.capsule_links ALTER COLUMN from_capsule SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_links ALTER COLUMN to_capsule SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_links ALTER COLUMN relation SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_links ALTER COLUMN notes SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_links ALTER COLUMN resolution SET STATISTICS 0;


--
-- Name: capsule_spores; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsule_spores (
    scope_id bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    statement text NOT NULL COLLATE pg_catalog."C",
    context text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    evidence_confidence double precision NOT NULL,
    tags text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    consumed_by text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    consumed_at bigint,
    actor text NOT NULL COLLATE pg_catalog."C",
    reason text COLLATE pg_catalog."C",
    content_key bigint NOT NULL
);
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN kind SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN statement SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN context SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN source SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN tags SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN status SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN consumed_by SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN actor SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsule_spores ALTER COLUMN reason SET STATISTICS 0;


--
-- Name: capsules; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.capsules (
    document_id bigint NOT NULL,
    scope_id bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    capsule_class text NOT NULL COLLATE pg_catalog."C",
    knowledge_kind text NOT NULL COLLATE pg_catalog."C",
    summary text NOT NULL COLLATE pg_catalog."C",
    what_worked text NOT NULL COLLATE pg_catalog."C",
    when_to_apply text NOT NULL COLLATE pg_catalog."C",
    why_it_works text NOT NULL COLLATE pg_catalog."C",
    failure_conditions text NOT NULL COLLATE pg_catalog."C",
    bound_scenarios text NOT NULL COLLATE pg_catalog."C",
    tags text NOT NULL COLLATE pg_catalog."C",
    source_refs text NOT NULL COLLATE pg_catalog."C",
    target_skills text NOT NULL COLLATE pg_catalog."C",
    supersedes text COLLATE pg_catalog."C",
    content_key bigint NOT NULL,
    baseline text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    evidence_confidence double precision NOT NULL,
    context_fit double precision NOT NULL,
    utility_score double precision NOT NULL,
    freshness double precision NOT NULL,
    stability double precision NOT NULL,
    success_count bigint NOT NULL,
    failure_count bigint NOT NULL,
    context_count bigint NOT NULL,
    unconfirmed_successes bigint NOT NULL,
    unseen_counterexamples bigint NOT NULL,
    is_challenged bigint NOT NULL,
    is_policy bigint NOT NULL,
    is_vouched bigint NOT NULL,
    revision bigint NOT NULL,
    evidence_at bigint NOT NULL,
    last_applied_at bigint
);
ALTER TABLE ONLY capsa.capsules ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN name SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN capsule_class SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN knowledge_kind SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN summary SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN what_worked SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN when_to_apply SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN why_it_works SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN failure_conditions SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN bound_scenarios SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN tags SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN source_refs SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN target_skills SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN supersedes SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN baseline SET STATISTICS 0;
ALTER TABLE ONLY capsa.capsules ALTER COLUMN status SET STATISTICS 0;


--
-- Name: checkpoints; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.checkpoints (
    scope_id bigint NOT NULL,
    checkpoint_id text NOT NULL COLLATE pg_catalog."C",
    taken_at bigint NOT NULL,
    sequence bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.checkpoints ALTER COLUMN checkpoint_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.checkpoints ALTER COLUMN body SET STATISTICS 0;


--
-- Name: compaction_runs; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.compaction_runs (
    id bigint NOT NULL,
    started_by text NOT NULL COLLATE pg_catalog."C",
    is_whole_store bigint NOT NULL,
    older_than_seconds bigint NOT NULL,
    started_at bigint NOT NULL,
    finished_at bigint,
    outcome text NOT NULL COLLATE pg_catalog."C",
    compacted bigint NOT NULL,
    vectors_dropped bigint NOT NULL,
    bytes_freed bigint NOT NULL,
    error text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.compaction_runs ALTER COLUMN started_by SET STATISTICS 0;
ALTER TABLE ONLY capsa.compaction_runs ALTER COLUMN outcome SET STATISTICS 0;
ALTER TABLE ONLY capsa.compaction_runs ALTER COLUMN error SET STATISTICS 0;


--
-- Name: documents; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.documents (
    id bigint NOT NULL,
    scope_id bigint NOT NULL,
    sequence bigint NOT NULL,
    kind bigint NOT NULL,
    is_current bigint NOT NULL,
    expires_at bigint,
    retired_at bigint,
    is_historical bigint NOT NULL,
    dated_at bigint NOT NULL,
    source_key bigint NOT NULL,
    is_code bigint NOT NULL,
    term_count bigint NOT NULL,
    vector_count bigint NOT NULL,
    text_key bigint NOT NULL,
    tokens bytea,
    text text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.documents ALTER COLUMN tokens SET STATISTICS 0;
ALTER TABLE ONLY capsa.documents ALTER COLUMN text SET STATISTICS 0;


--
-- Name: documents_id_seq; Type: SEQUENCE; Schema: capsa; Owner: -
--

ALTER TABLE capsa.documents ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME capsa.documents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: facts; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.facts (
    document_id bigint NOT NULL,
    scope_id bigint NOT NULL,
    memory_id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    record_id text NOT NULL COLLATE pg_catalog."C",
    parent_record_id text COLLATE pg_catalog."C",
    supersedes text COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    superseded_at bigint,
    replaced_by text COLLATE pg_catalog."C",
    contradiction_state text NOT NULL COLLATE pg_catalog."C",
    memory_type text NOT NULL COLLATE pg_catalog."C",
    subject text COLLATE pg_catalog."C",
    subject_key bigint NOT NULL,
    source_class text NOT NULL COLLATE pg_catalog."C",
    source_ref text NOT NULL COLLATE pg_catalog."C",
    source_hash text NOT NULL COLLATE pg_catalog."C",
    source_fingerprint text COLLATE pg_catalog."C",
    extraction_method text NOT NULL COLLATE pg_catalog."C",
    review_ref text NOT NULL COLLATE pg_catalog."C",
    source_timestamp bigint,
    freshness text NOT NULL COLLATE pg_catalog."C",
    watched_path text COLLATE pg_catalog."C",
    recorded_stale bigint NOT NULL,
    created_at bigint NOT NULL,
    last_verified_at bigint,
    verified_by text NOT NULL COLLATE pg_catalog."C",
    contributor_class text NOT NULL COLLATE pg_catalog."C",
    contributor_ref text COLLATE pg_catalog."C",
    confidence double precision NOT NULL,
    tags text NOT NULL COLLATE pg_catalog."C",
    decision text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.facts ALTER COLUMN memory_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN record_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN parent_record_id SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN supersedes SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN state SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN replaced_by SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN contradiction_state SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN memory_type SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN subject SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN source_class SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN source_ref SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN source_hash SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN source_fingerprint SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN extraction_method SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN review_ref SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN freshness SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN watched_path SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN verified_by SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN contributor_class SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN contributor_ref SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN tags SET STATISTICS 0;
ALTER TABLE ONLY capsa.facts ALTER COLUMN decision SET STATISTICS 0;


--
-- Name: idempotency_keys; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.idempotency_keys (
    scope_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    payload_digest text NOT NULL COLLATE pg_catalog."C",
    document_id bigint NOT NULL
);
ALTER TABLE ONLY capsa.idempotency_keys ALTER COLUMN key SET STATISTICS 0;
ALTER TABLE ONLY capsa.idempotency_keys ALTER COLUMN payload_digest SET STATISTICS 0;


--
-- Name: labels; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.labels (
    scope_id bigint NOT NULL,
    label text NOT NULL COLLATE pg_catalog."C",
    document_id bigint NOT NULL
);
ALTER TABLE ONLY capsa.labels ALTER COLUMN label SET STATISTICS 0;


--
-- Name: postings; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.postings (
    scope_id bigint NOT NULL,
    term text NOT NULL COLLATE pg_catalog."C",
    document_id bigint NOT NULL,
    count bigint NOT NULL
);
ALTER TABLE ONLY capsa.postings ALTER COLUMN term SET STATISTICS 0;


--
-- Name: scopes; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.scopes (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    sequence bigint NOT NULL,
    epoch bigint NOT NULL
);
ALTER TABLE ONLY capsa.scopes ALTER COLUMN key SET STATISTICS 0;


--
-- Name: scopes_id_seq; Type: SEQUENCE; Schema: capsa; Owner: -
--

ALTER TABLE capsa.scopes ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME capsa.scopes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: settings; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.settings (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.settings ALTER COLUMN name SET STATISTICS 0;
ALTER TABLE ONLY capsa.settings ALTER COLUMN value SET STATISTICS 0;


--
-- Name: terms; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.terms (
    id bigint NOT NULL,
    scope_id bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY capsa.terms ALTER COLUMN body SET STATISTICS 0;


--
-- Name: tokens; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    grants text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint
);
ALTER TABLE ONLY capsa.tokens ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY capsa.tokens ALTER COLUMN digest SET STATISTICS 0;
ALTER TABLE ONLY capsa.tokens ALTER COLUMN name SET STATISTICS 0;
ALTER TABLE ONLY capsa.tokens ALTER COLUMN grants SET STATISTICS 0;


--
-- Name: vectors; Type: TABLE; Schema: capsa; Owner: -
--

CREATE TABLE capsa.vectors (
    id bigint NOT NULL,
    scope_id bigint NOT NULL,
    embedding public.halfvec NOT NULL
);
ALTER TABLE ONLY capsa.vectors ALTER COLUMN embedding SET STATISTICS 0;


--
-- Data for Name: capsa_format; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsa_format (version) VALUES
	(1);


--
-- Data for Name: capsule_cases; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsule_cases (scope_id, id, inputs, output, result, change, outcome, context_key, source, spore_id, status, consumed_by, created_at, consumed_at, actor, reason, content_key) VALUES
	(1, 'case_no-errors_2cb1ec96', 'a release', 'a log', 'no errors', '', 'success', '', '', 'spore_old-workers-meet-new-tables_638b29b1', 'pending', NULL, 1772323200000000, NULL, 'OWNER', NULL, -5171355573150248068),
	(1, 'case_not-yet-judged_9d473963', 'a release', 'a log', 'not yet judged', '', 'success', '', '', 'spore_old-workers-meet-new-tables_638b29b1', 'consumed', 'policy', 1772323200000000, 1772323200000000, 'OWNER', NULL, 8464829709764804205);


--
-- Data for Name: capsule_events; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsule_events (scope_id, id, capsule_id, event_type, context_key, context, result, source, created_at, actor, context_fold, other_id, detail) VALUES
	(1, 1, 'proven', 'capture', '', 'A release changes the schema', 'Run migrations before the deploy', '', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 2, 'proven', 'application_success', 'a', '', 'it worked', 'run a', 1772323200000000, 'OWNER', 'a', NULL, NULL),
	(1, 3, 'proven', 'promotion', '', 'success', 'auto-promoted to provisional', 'capsule-engine', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 4, 'proven', 'application_success', 'b', '', 'it worked', 'run b', 1772323200000000, 'OWNER', 'b', NULL, NULL),
	(1, 5, 'proven', 'promotion', '', 'success', 'auto-promoted to validated', 'capsule-engine', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 6, 'proven', 'activation', '', 'deploy', 'validated capsule activation', 'user-confirmed', 1772323200000000, 'OWNER', '', NULL, '{"policy":false}'),
	(1, 7, 'proven', 'narrowing', '', 'The table is locked', 'it failed once', 'user-confirmed', 1772323200000000, 'OWNER', '', NULL, '{"before":{"failure_conditions":"The migration drops a column"}}'),
	(1, 8, 'policy', 'capture', '', 'A release changes the schema', 'Run migrations before the deploy', '', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 9, 'policy', 'activation', '', 'deploy', 'user-confirmed policy decision', 'user-confirmed', 1772323200000000, 'OWNER', '', NULL, '{"policy":true}'),
	(1, 10, 'challenged', 'capture', '', 'A release changes the schema', 'Run migrations before the deploy', '', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 11, 'challenged', 'application_success', 'a', '', 'it worked', 'run a', 1772323200000000, 'OWNER', 'a', NULL, NULL),
	(1, 12, 'challenged', 'promotion', '', 'success', 'auto-promoted to provisional', 'capsule-engine', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 13, 'challenged', 'application_success', 'b', '', 'it worked', 'run b', 1772323200000000, 'OWNER', 'b', NULL, NULL),
	(1, 14, 'challenged', 'promotion', '', 'success', 'auto-promoted to validated', 'capsule-engine', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 15, 'challenged', 'counterexample', 'c', '', 'it lost a column', '', 1772323200000000, 'DELEGATED_AGENT', 'c', NULL, NULL),
	(1, 16, 'challenged', 'demotion', '', 'counterexample', 'auto-demoted to provisional', 'capsule-engine', 1772323200000000, 'DELEGATED_AGENT', '', NULL, NULL),
	(1, 17, 'old', 'capture', '', 'A release changes the schema', 'Run migrations before the deploy', '', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 18, 'old', 'application_success', 'a', '', 'it worked', 'run a', 1772323200000000, 'OWNER', 'a', NULL, NULL),
	(1, 19, 'old', 'promotion', '', 'success', 'auto-promoted to provisional', 'capsule-engine', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 20, 'old', 'deprecation', '', '', 'superseded by proven', 'user-confirmed', 1772323200000000, 'OWNER', '', 'proven', NULL),
	(1, 21, 'proven', 'link', '', 'supersedes', 'old', '', 1772323200000000, 'OWNER', '', 'old', NULL),
	(1, 22, 'proven', 'link', '', 'conflict', 'challenged', '', 1772323200000000, 'OWNER', '', 'challenged', '{"resolution":"Only when the schema changes"}'),
	(1, 23, 'archived', 'capture', '', 'A release changes the schema', 'Run migrations before the deploy', '', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 24, 'archived', 'archival', '', '', 'it no longer applies', 'user-confirmed', 1772323200000000, 'OWNER', '', NULL, NULL),
	(1, 25, 'policy', 'application_success', '', 'a release', 'not yet judged', '', 1772323200000000, 'OWNER', '', NULL, '{"case_id":"case_not-yet-judged_9d473963"}');


--
-- Data for Name: capsule_links; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsule_links (scope_id, from_capsule, to_capsule, relation, notes, created_at, resolution) VALUES
	(1, 'proven', 'old', 'supersedes', '', 1772323200000000, NULL),
	(1, 'proven', 'challenged', 'conflict', '', 1772323200000000, 'Only when the schema changes');


--
-- Data for Name: capsule_spores; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsule_spores (scope_id, id, kind, statement, context, source, evidence_confidence, tags, status, consumed_by, created_at, consumed_at, actor, reason, content_key) VALUES
	(1, 'spore_old-workers-meet-new-tables_638b29b1', 'gotcha', 'Old workers meet new tables', '', '', 0.5, '[]', 'consumed', 'policy', 1772323200000000, 1772323200000000, 'OWNER', NULL, -8367494508818252165),
	(1, 'spore_mondays-are-safer_4f3e408b', 'hypothesis', 'Mondays are safer', '', '', 0.5, '[]', 'rejected', NULL, 1772323200000000, NULL, 'OWNER', 'no', -5746623412679289358);


--
-- Data for Name: capsules; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.capsules (document_id, scope_id, id, name, capsule_class, knowledge_kind, summary, what_worked, when_to_apply, why_it_works, failure_conditions, bound_scenarios, tags, source_refs, target_skills, supersedes, content_key, baseline, created_at, updated_at, status, evidence_confidence, context_fit, utility_score, freshness, stability, success_count, failure_count, context_count, unconfirmed_successes, unseen_counterexamples, is_challenged, is_policy, is_vouched, revision, evidence_at, last_applied_at) VALUES
	(29, 1, 'proven', 'proven', 'pattern', 'rule', 'Run migrations before the deploy', 'Migrate in a separate step', 'A release changes the schema', 'New code never meets old tables', 'The migration drops a column
The table is locked', '["release"]', '["database"]', '[]', '["deploy"]', 'old', -8177159882825217656, '{"context_fit":0.5,"evidence_confidence":0.5,"freshness":1.0,"stability":0.5,"utility_score":0.5}', 1772323200000000, 1772323200000000, 'active', 0.7, 0.56, 0.6, 1, 0.56, 2, 0, 2, 0, 0, 0, 0, 1, 9, 1772323200000000, 1772323200000000),
	(31, 1, 'challenged', 'challenged', 'pattern', 'rule', 'Run migrations before the deploy', 'Migrate in a separate step', 'A release changes the schema', 'New code never meets old tables', 'The migration drops a column', '[]', '[]', '[]', '[]', NULL, -7258996014732558941, '{"context_fit":0.5,"evidence_confidence":0.5,"freshness":1.0,"stability":0.5,"utility_score":0.5}', 1772323200000000, 1772323200000000, 'provisional', 0.55, 0.56, 0.6, 1, 0.41, 2, 1, 2, 0, 1, 1, 0, 0, 7, 1772323200000000, 1772323200000000),
	(33, 1, 'archived', 'archived', 'pattern', 'rule', 'Run migrations before the deploy', 'Migrate in a separate step', 'A release changes the schema', 'New code never meets old tables', 'The migration drops a column', '[]', '[]', '[]', '[]', NULL, -3349541389092996200, '{"context_fit":0.5,"evidence_confidence":0.5,"freshness":1.0,"stability":0.5,"utility_score":0.5}', 1772323200000000, 1772323200000000, 'archived', 0.5, 0.5, 0.5, 1, 0.5, 0, 0, 0, 0, 0, 0, 0, 0, 2, 1772323200000000, NULL),
	(30, 1, 'policy', 'policy', 'architecture', 'rule', 'Run migrations before the deploy', 'Migrate in a separate step', 'A release changes the schema', 'New code never meets old tables', 'The migration drops a column', '[]', '[]', '[]', '["deploy"]', NULL, -4091121817643417763, '{"context_fit":0.5,"evidence_confidence":0.85,"freshness":1.0,"stability":0.5,"utility_score":0.5}', 1772323200000000, 1772323200000000, 'active', 0.85, 0.53, 0.55, 1, 0.53, 1, 0, 0, 0, 0, 0, 1, 1, 3, 1772323200000000, 1772323200000000),
	(32, 1, 'old', 'old', 'pattern', 'rule', 'Run migrations before the deploy', 'Migrate in a separate step', 'A release changes the schema', 'New code never meets old tables', 'The migration drops a column', '[]', '[]', '[]', '[]', NULL, -1139088003426593797, '{"context_fit":0.5,"evidence_confidence":0.5,"freshness":1.0,"stability":0.5,"utility_score":0.5}', 1772323200000000, 1772323200000000, 'deprecated', 0.6, 0.53, 0.55, 1, 0.53, 1, 0, 1, 0, 0, 0, 0, 0, 4, 1772323200000000, 1772323200000000);


--
-- Data for Name: checkpoints; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.checkpoints (scope_id, checkpoint_id, taken_at, sequence, body) VALUES
	(1, 'ck_1b5237addc38', 1772323200000000, 45, '{"type":"context_capsule","id":"1b5237ad","parentId":null,"timestamp":"2026-03-01T00:00:00.000Z","checkpointId":"ck_1b5237addc38","trigger":"user_request","strategy":"portable_only","quality":"portable","portableState":{"goal":"Split billing","constraints":[],"completed":[],"inProgress":[],"pending":[],"decisions":[{"decision":"Use batches"}],"blockers":[],"nextSteps":[]},"artifacts":{"readFiles":[],"modifiedFiles":[],"verificationCommands":[],"verificationStatus":"unknown"},"activatedSkills":[],"provenance":{"firstCompactedEntryId":"","firstKeptEntryId":"","sourceEntryIds":[]},"metrics":{"effectiveTokensBefore":0,"estimatedTokensAfter":48,"reclaimedTokens":0,"savingsRatio":0,"generationDurationMs":0}}');


--
-- Data for Name: compaction_runs; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.compaction_runs (id, started_by, is_whole_store, older_than_seconds, started_at, finished_at, outcome, compacted, vectors_dropped, bytes_freed, error) VALUES
	(1, 'owner', 1, 2592000, 1775779200000000, 1775779200000000, 'done', 13, 13, 0, NULL);


--
-- Data for Name: documents; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.documents (id, scope_id, sequence, kind, is_current, expires_at, retired_at, is_historical, dated_at, source_key, is_code, term_count, vector_count, text_key, tokens, text) VALUES
	(1, 1, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 3, 1, 1314208734648084946, NULL, 'Backups run nightly'),
	(35, 1, 49, 0, 0, NULL, 1775779200000000, 0, 1775779200000000, 0, 0, 4, 1, -8263058510351437297, NULL, 'Logs stay a week'),
	(3, 1, 3, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 5, 1, -5475754051542837653, NULL, 'Deploys run from a tag'),
	(4, 1, 4, 0, 0, NULL, NULL, 0, 1772323200000000, 0, 0, 4, 1, 1299462474885636553, NULL, 'Deploys run by hand'),
	(36, 1, 49, 0, 1, NULL, NULL, 0, 1775779200000000, 0, 0, 4, 1, 4112998111706666329, NULL, 'Logs stay a month'),
	(37, 1, 50, 0, 1, NULL, NULL, 0, 1775779200000000, 0, 0, 6, 0, 3009314246982387005, NULL, 'This one has no vector yet'),
	(6, 1, 6, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 8, 1, 8350691617951383637, NULL, 'ADR-0042 renames load_user_config'),
	(14, 1, 13, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 3, 1, 4269469620023002370, NULL, 'We use npm'),
	(16, 1, 15, 0, 0, NULL, NULL, 0, 1772323200000000, 0, 0, 4, 1, 6997836610259658987, NULL, 'Reviews take two days'),
	(19, 1, 17, 0, 1, 1772928000000000, NULL, 0, 1772323200000000, 0, 0, 5, 1, -3440855663714915158, NULL, 'The staging address changes weekly'),
	(20, 1, 18, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 25, 1, -4561236730472123232, NULL, '部署之前必须运行数据库迁移'),
	(21, 1, 19, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 6, 1, 1942601098008022227, NULL, 'Мы храним резервные копии на сервере'),
	(22, 1, 20, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 2, 1, -5094643075025580872, NULL, 'إِعْدَادَات الخادم'),
	(23, 1, 21, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 360, 6, -28693530601965104, NULL, 'Step 0 of the release is checked twice. Step 1 of the release is checked twice. Step 2 of the release is checked twice. Step 3 of the release is checked twice. Step 4 of the release is checked twice. Step 5 of the release is checked twice. Step 6 of the release is checked twice. Step 7 of the release is checked twice. Step 8 of the release is checked twice. Step 9 of the release is checked twice. Step 10 of the release is checked twice. Step 11 of the release is checked twice. Step 12 of the release is checked twice. Step 13 of the release is checked twice. Step 14 of the release is checked twice. Step 15 of the release is checked twice. Step 16 of the release is checked twice. Step 17 of the release is checked twice. Step 18 of the release is checked twice. Step 19 of the release is checked twice. Step 20 of the release is checked twice. Step 21 of the release is checked twice. Step 22 of the release is checked twice. Step 23 of the release is checked twice. Step 24 of the release is checked twice. Step 25 of the release is checked twice. Step 26 of the release is checked twice. Step 27 of the release is checked twice. Step 28 of the release is checked twice. Step 29 of the release is checked twice. Step 30 of the release is checked twice. Step 31 of the release is checked twice. Step 32 of the release is checked twice. Step 33 of the release is checked twice. Step 34 of the release is checked twice. Step 35 of the release is checked twice. Step 36 of the release is checked twice. Step 37 of the release is checked twice. Step 38 of the release is checked twice. Step 39 of the release is checked twice. Step 40 of the release is checked twice. Step 41 of the release is checked twice. Step 42 of the release is checked twice. Step 43 of the release is checked twice. Step 44 of the release is checked twice.'),
	(24, 22, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 6, 1, -4741781527371852233, NULL, 'A fact of the scope user'),
	(25, 23, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 9, 1, -475309146992436844, NULL, 'A fact of the scope project shop, worktree fix'),
	(26, 24, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 9, 1, -6767021064977270747, NULL, 'A fact of the scope project shop, workflow release'),
	(27, 25, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 9, 1, 6078141093584508093, NULL, 'A fact of the scope tool environment, agent editor'),
	(28, 26, 1, 0, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 8, 1, 1938215493563918235, NULL, 'A fact of the scope cross-project'),
	(29, 1, 26, 1, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 33, 1, 3648083444243687090, NULL, 'proven
Run migrations before the deploy
A release changes the schema
Migrate in a separate step
New code never meets old tables
The migration drops a column
The table is locked
release
database'),
	(30, 1, 28, 1, 1, NULL, NULL, 0, 1772323200000000, 0, 0, 27, 1, 1393104807367180479, NULL, 'policy
Run migrations before the deploy
A release changes the schema
Migrate in a separate step
New code never meets old tables
The migration drops a column'),
	(31, 1, 32, 1, 0, NULL, NULL, 0, 1772323200000000, 0, 0, 27, 1, -5272936311956746447, NULL, 'challenged
Run migrations before the deploy
A release changes the schema
Migrate in a separate step
New code never meets old tables
The migration drops a column'),
	(32, 1, 35, 1, 0, NULL, NULL, 0, 1772323200000000, 0, 0, 27, 1, -1710585298439308202, NULL, 'old
Run migrations before the deploy
A release changes the schema
Migrate in a separate step
New code never meets old tables
The migration drops a column'),
	(34, 1, 46, 0, 1, NULL, NULL, 0, 1772323200000000, -7389178686439603280, 0, 4, 1, -1037436008054582043, NULL, 'The port is 8080'),
	(2, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 4, 0, 671464063984971239, NULL, 'Deploys run from main'),
	(5, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 8, 0, 8350691617951383637, NULL, 'ADR-0042 renames load_user_config'),
	(7, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 3, 0, -8355839107949326392, NULL, 'Tests are optional'),
	(8, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 3, 0, -8355839107949326392, NULL, 'Tests are optional'),
	(9, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 4, 0, 9183689561000932824, NULL, 'The queue is Redis'),
	(10, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 4, 0, 9183689561000932824, NULL, 'The queue is Redis'),
	(11, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 3, 0, 4269469620023002370, NULL, 'We use npm'),
	(12, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 3, 0, -8056277434608481482, NULL, 'We use pnpm'),
	(13, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 3, 0, -8056277434608481482, NULL, 'We use pnpm'),
	(15, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 4, 0, 6970130641309653126, NULL, 'Reviews take a day'),
	(17, 1, 47, 0, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 4, 0, 6970130641309653126, NULL, 'Reviews take a day'),
	(18, 1, 47, 0, 0, 1772928000000000, 1772323200000000, 1, 1772323200000000, 0, 0, 5, 0, -3440855663714915158, NULL, 'The staging address changes weekly'),
	(33, 1, 47, 1, 0, NULL, 1772323200000000, 1, 1772323200000000, 0, 0, 27, 0, -7706725463344118639, NULL, 'archived
Run migrations before the deploy
A release changes the schema
Migrate in a separate step
New code never meets old tables
The migration drops a column');


--
-- Data for Name: facts; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.facts (document_id, scope_id, memory_id, revision, record_id, parent_record_id, supersedes, state, superseded_at, replaced_by, contradiction_state, memory_type, subject, subject_key, source_class, source_ref, source_hash, source_fingerprint, extraction_method, review_ref, source_timestamp, freshness, watched_path, recorded_stale, created_at, last_verified_at, verified_by, contributor_class, contributor_ref, confidence, tags, decision) VALUES
	(1, 1, '2f73d01a-bb00-425a-a014-35ac158bd947', 1, 'd2af1ea3-a3bc-42c1-bdb7-a5c5f318b76f', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 7352055872932376909, 'direct', 'library', '9bdd910e6d406e4a3093ea539b8921bd12a7903f2ff85d39a045b51a2569c41c', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(2, 1, '5dbadb1d-cd88-4478-9bf6-fdd9dcbdf12a', 1, '98c1cc97-df9c-431a-b19f-bb376e87eeb3', NULL, NULL, 'VALIDATED_CURRENT', 1772323200000000, '902eaa55-454f-4dc8-adb6-6e77e5c65ff9', 'NONE', 'PROJECT_LEARNED_FACT', 'deploys', 2132606733639323749, 'direct', 'library', '4c89eb824e1149b55e2c4ce567ce00a77e47885016a0bfeb2f5564368c487d4d', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(3, 1, '902eaa55-454f-4dc8-adb6-6e77e5c65ff9', 1, '61bcff3f-57df-4079-8718-00b2c5afd732', '98c1cc97-df9c-431a-b19f-bb376e87eeb3', '5dbadb1d-cd88-4478-9bf6-fdd9dcbdf12a', 'VALIDATED_CURRENT', NULL, NULL, 'RESOLVED', 'PROJECT_LEARNED_FACT', 'deploys', 2132606733639323749, 'direct', 'library', '22d52113451a38eee7e8f1034f0b96f1c34208101416f43a97969818f17504cc', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"REPLACE","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(4, 1, '0605f36f-0057-4594-ab74-f9f1a6584d93', 1, '39e82689-c5f2-4827-a92a-447d85955439', NULL, NULL, 'CANDIDATE', NULL, NULL, 'UNRESOLVED', 'PROJECT_LEARNED_FACT', 'deploys', 2132606733639323749, 'direct', 'library', 'ee6e0661c0c0e25e009ac256fa8e6e2cf648608024f8c5ce7831b9d9fca69cb6', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'DELEGATED_AGENT', 'local', 0.5, '[]', NULL),
	(5, 1, '70a8f7b8-0339-4566-99e7-c2b775d82c92', 1, '9a3cf2fb-7c13-4e0f-b979-e2315e0866f0', NULL, NULL, 'CANDIDATE', 1772323200000000, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 2716455168935680335, 'direct', 'library', 'f29aed173f7b15442ca33cf022bccaf8ba3176b709d3abe2b268a0a289e97114', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '["config"]', NULL),
	(6, 1, '70a8f7b8-0339-4566-99e7-c2b775d82c92', 2, '2cc616bb-625f-4226-8740-e2dc8790c120', '9a3cf2fb-7c13-4e0f-b979-e2315e0866f0', NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 2716455168935680335, 'direct', 'library', 'f29aed173f7b15442ca33cf022bccaf8ba3176b709d3abe2b268a0a289e97114', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '["config"]', '{"mode":"REVERIFY","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(7, 1, 'c36222dc-5c77-4cf6-9151-0a1bf961755d', 1, '0b23b6ed-b128-4236-8dcf-3f341469f0d6', NULL, NULL, 'CANDIDATE', 1772323200000000, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -172688341127526545, 'direct', 'library', '524914e85d4cf99beca2bec5f05e9596a02360d72ca527295fe9389bb2c55eb1', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '[]', NULL),
	(8, 1, 'c36222dc-5c77-4cf6-9151-0a1bf961755d', 2, 'ff0a0344-a7a0-4f3a-8cea-7b4cf513f14d', '0b23b6ed-b128-4236-8dcf-3f341469f0d6', NULL, 'REJECTED', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -172688341127526545, 'direct', 'library', '524914e85d4cf99beca2bec5f05e9596a02360d72ca527295fe9389bb2c55eb1', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '[]', '{"mode":"REJECT","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":"they are not"}'),
	(9, 1, 'f158525a-af89-4b4d-938e-217859332e33', 1, '63854c69-546c-4c93-be4a-3165e41d4560', NULL, NULL, 'VALIDATED_CURRENT', 1772323200000000, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -3400495731007957320, 'direct', 'library', 'd33936f2f4f8df3e4eff9681b2ebda88bd76f76a4bb689696e95ae4e8be76d31', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(10, 1, 'f158525a-af89-4b4d-938e-217859332e33', 2, '17a61a51-1714-457d-843a-e0af38f643ff', '63854c69-546c-4c93-be4a-3165e41d4560', NULL, 'REVOKED', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -3400495731007957320, 'direct', 'library', 'd33936f2f4f8df3e4eff9681b2ebda88bd76f76a4bb689696e95ae4e8be76d31', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"REVOKE","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":"it was dropped"}'),
	(11, 1, '552ef84b-ce01-459a-8b5c-873e38aefc3e', 1, '62f0db3f-66fb-4f84-8301-7a24c35480ee', NULL, NULL, 'VALIDATED_CURRENT', 1772323200000000, 'a19f8b9b-d1b3-48a4-93e5-0b6b3bf9bc2e', 'NONE', 'PROJECT_LEARNED_FACT', NULL, 6376994757205109987, 'direct', 'library', 'e13b5387386c869493744c3693893c3e4dbc71c55cb9d7ecf88d59819acbc2d2', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(12, 1, 'a19f8b9b-d1b3-48a4-93e5-0b6b3bf9bc2e', 1, '0226d915-42bb-4ac6-aae1-4f9cfd67e3be', '62f0db3f-66fb-4f84-8301-7a24c35480ee', '552ef84b-ce01-459a-8b5c-873e38aefc3e', 'VALIDATED_CURRENT', 1772323200000000, NULL, 'RESOLVED', 'PROJECT_LEARNED_FACT', NULL, 4391588797962735407, 'direct', 'library', 'a258b1942f2e5ae4fe32713c8495b502750dffdbbb8924c56ee5f987edb5965c', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"REPLACE","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(13, 1, 'a19f8b9b-d1b3-48a4-93e5-0b6b3bf9bc2e', 2, '3e07911a-b34a-45c6-8348-a515655203e1', '0226d915-42bb-4ac6-aae1-4f9cfd67e3be', NULL, 'REVOKED', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 4391588797962735407, 'direct', 'library', 'a258b1942f2e5ae4fe32713c8495b502750dffdbbb8924c56ee5f987edb5965c', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"UNDO","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(14, 1, '552ef84b-ce01-459a-8b5c-873e38aefc3e', 2, 'f2556023-6e11-4b73-ad88-8538054a4c87', '62f0db3f-66fb-4f84-8301-7a24c35480ee', NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 6376994757205109987, 'direct', 'library', 'e13b5387386c869493744c3693893c3e4dbc71c55cb9d7ecf88d59819acbc2d2', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"UNDO","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null,"reinstated":true}'),
	(15, 1, '38dab0df-2db0-41d8-b92f-df6428e24026', 1, '9fff096e-4590-4d5c-b02d-e202ae7ff36b', NULL, NULL, 'CANDIDATE', 1772323200000000, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 8300791927773526651, 'direct', 'library', 'c92d0527e9bc05e7a2df629be31ce3a83acbf95bd3b503f8ac2c43f6596d88e3', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '[]', NULL),
	(16, 1, '4b0fe55e-5322-4b18-a7d3-b757d0896300', 1, '36ed11f9-d470-451a-9029-2b756f6ea8f2', '9fff096e-4590-4d5c-b02d-e202ae7ff36b', '38dab0df-2db0-41d8-b92f-df6428e24026', 'CANDIDATE', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 385622820012358011, 'direct', 'library', 'c92d0527e9bc05e7a2df629be31ce3a83acbf95bd3b503f8ac2c43f6596d88e3', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '[]', '{"mode":"REPLACE","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":"Reworded."}'),
	(17, 1, '38dab0df-2db0-41d8-b92f-df6428e24026', 2, '99fd5717-5059-407b-b3a5-031406cd09ef', '9fff096e-4590-4d5c-b02d-e202ae7ff36b', NULL, 'REJECTED', NULL, '4b0fe55e-5322-4b18-a7d3-b757d0896300', 'NONE', 'PROJECT_LEARNED_FACT', NULL, 8300791927773526651, 'direct', 'library', 'c92d0527e9bc05e7a2df629be31ce3a83acbf95bd3b503f8ac2c43f6596d88e3', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, NULL, 'UNVERIFIED', 'OWNER', 'local', 0.5, '[]', '{"mode":"REJECT","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":"Reworded."}'),
	(35, 1, '32b44640-e18d-446b-8bfb-3cfb66ddea9d', 1, '867f58ec-c566-47f1-8e1a-4e5b7ac4ec51', NULL, NULL, 'VALIDATED_CURRENT', 1775779200000000, '96ac0511-a314-4efb-a6bc-0eea65d54197', 'NONE', 'PROJECT_LEARNED_FACT', NULL, -170131608278153383, 'direct', 'library', 'a0b9c687b65210622ddf695b8b1d19c667ccf5e1baa286ed9440c5f5a272bde9', NULL, 'stated', 'none', 1775779200000000, '{"kind":"manual"}', NULL, 0, 1775779200000000, 1775779200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(18, 1, '5ea5e3db-a050-4119-8eaf-aa907dc304e9', 1, '39f22a9f-52b3-4605-842d-afdfa3504f94', NULL, NULL, 'VALIDATED_CURRENT', 1772323200000000, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 1938767340055809135, 'direct', 'library', '60dd9d5621e763de55912d0cf42736a82de6d25a062ce1104e540a5f38cb1053', NULL, 'stated', 'none', 1772323200000000, '{"kind":"ttl","ttl_seconds":604800}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(19, 1, '5ea5e3db-a050-4119-8eaf-aa907dc304e9', 2, '983060bd-b15b-4952-8d1b-38130f10bb12', '39f22a9f-52b3-4605-842d-afdfa3504f94', NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 1938767340055809135, 'direct', 'library', '60dd9d5621e763de55912d0cf42736a82de6d25a062ce1104e540a5f38cb1053', NULL, 'stated', 'none', 1772323200000000, '{"kind":"ttl","ttl_seconds":604800}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"REVERIFY","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(20, 1, '012dc4b4-3b81-49e0-84b1-05a675e52d31', 1, '2bd12d0b-16a4-4998-bc0d-ea80931a09a7', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -5068994790651707525, 'direct', 'library', 'c0b33b5c2fbeb4a0ea0f262788c96ba16e9fd1ba446ce9689f1b65d7a7a2b11a', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(21, 1, '17c9781d-7822-4fe0-ae4a-faee27de3602', 1, '71a5e013-b592-456c-8d8d-7ea598d06b2a', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -7450828476934074129, 'direct', 'library', 'a614764186b300e7d87a69853e1c89f1fb467225e4651484335de84684398a11', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(22, 1, '3a9da603-37f1-4a16-bdf6-ea170432172a', 1, 'e21d4055-f39d-42c9-a9f7-28e019346b4a', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 7965963501766991328, 'direct', 'library', 'b94c311da7b24cb8283b9ee2bd4693792f3ba7e0ca171900edf4ed51f3b199f1', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(23, 1, '8cd5ef9b-b27d-46e7-bb6c-b29395570023', 1, '62f2c01c-b261-4e60-bab0-d56197c06287', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 390456746542291373, 'direct', 'library', 'bfd971e4ddbfa8b0dbc474aefe9cc6f2a8a05395134718bd471715463d2c6c73', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(24, 22, '9202f541-285d-400f-a050-ef42f2e46951', 1, 'b8a16abf-ff3c-41b7-bea5-42c7c13bbde4', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'USER_FACT', NULL, 5414788253577643078, 'direct', 'library', '0a1cc7bd81d3ddb1ee7067d2a141f919bcb715cc65f200d6e599043564170117', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(25, 23, '7119d0e2-be6c-483d-a01b-5f58dc565943', 1, 'b26ae046-0945-463d-8831-ff9b5d3fceaf', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 3794808426756359692, 'direct', 'library', '3c04cab5a3fd3cd6ca4ec2cc27ac7b8645af88652091f201570d8c6d82c2054a', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(26, 24, '0adf507a-9517-4648-a7da-891cd37bc3b9', 1, 'aaf8d4e2-2025-444c-8f89-f5f9ea6bd99e', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'WORKFLOW_RULE', NULL, 2455088019289837649, 'direct', 'library', 'c8332986925a3c6cbea50fe97ac2adb9099cb3a69d63d3bed886c7ab93559b24', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(27, 25, 'd049999c-7923-4905-bef0-af82c1a212df', 1, 'c0dbdb40-d141-4f02-bd56-1a135f67ebff', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'TOOL_ENVIRONMENT_FACT', NULL, 16205774078358552, 'direct', 'library', '9570fa193f34789bc1a7ad2a5bcd7299cd52b65e023703dadaa9e6e288945a8e', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(28, 26, 'a43a6f97-f90f-4bec-9ee0-b6feb9e4021a', 1, '1e01e5ae-af2a-4d64-b835-9f00f476a282', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'WORKFLOW_RULE', NULL, -4415149759035039525, 'direct', 'library', 'db7585d73ea28910091677f702d4e48800e8d443a5fc86bf40cfbe6872096464', NULL, 'stated', 'none', 1772323200000000, '{"kind":"manual"}', NULL, 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(34, 1, '8aa5b85a-13fb-4806-becf-eb4226e25be2', 1, 'ec42596e-be98-488a-b9c1-de4e98feac36', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, -9067268896660487473, 'file', 'NOTES.md', '3e051db1cf88880698daaf344e0b19d32086d04aa89c7954253f95f24bc61ee5', NULL, 'stated', 'none', 1772323200000000, '{"kind":"on_change","recheck_ref":"NOTES.md","source_fingerprint":"3e051db1cf88880698daaf344e0b19d32086d04aa89c7954253f95f24bc61ee5","anchor":"The port is 8080","anchor_ends_line":true}', 'NOTES.md', 0, 1772323200000000, 1772323200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL),
	(36, 1, '96ac0511-a314-4efb-a6bc-0eea65d54197', 1, '4ca3cb48-d996-40fb-9d0b-1478230472c0', '867f58ec-c566-47f1-8e1a-4e5b7ac4ec51', '32b44640-e18d-446b-8bfb-3cfb66ddea9d', 'VALIDATED_CURRENT', NULL, NULL, 'RESOLVED', 'PROJECT_LEARNED_FACT', NULL, 3984447888762707554, 'direct', 'library', '37c0a7b40ec5602fd2ec60bee5d786e4f663b647fc01b33157c88ea5db10565b', NULL, 'stated', 'none', 1775779200000000, '{"kind":"manual"}', NULL, 0, 1775779200000000, 1775779200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', '{"mode":"REPLACE","by":{"contributor_class":"OWNER","contributor_ref":"local"},"reason":null}'),
	(37, 1, 'fca0db14-5090-4d9c-9d1a-807a16798fc5', 1, 'b2bff3f8-3338-437f-a03f-1e6a0968e8cd', NULL, NULL, 'VALIDATED_CURRENT', NULL, NULL, 'NONE', 'PROJECT_LEARNED_FACT', NULL, 4997380597037888468, 'direct', 'library', 'bba47c733e3287a8b83ede3edb256b31685831e36b99dc43c8f3b718d3c9ee7b', NULL, 'stated', 'none', 1775779200000000, '{"kind":"manual"}', NULL, 0, 1775779200000000, 1775779200000000, 'OWNER', 'OWNER', 'local', 0.5, '[]', NULL);


--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.idempotency_keys (scope_id, key, payload_digest, document_id) VALUES
	(1, 'backups', '8e4186e0e101a5bfbcfabec949b50725dd65273aa4c24cea920d80396a435e60', 1);


--
-- Data for Name: labels; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.labels (scope_id, label, document_id) VALUES
	(1, 'type:PROJECT_LEARNED_FACT', 1),
	(1, 'type:PROJECT_LEARNED_FACT', 2),
	(1, 'type:PROJECT_LEARNED_FACT', 3),
	(1, 'type:PROJECT_LEARNED_FACT', 4),
	(1, 'type:PROJECT_LEARNED_FACT', 5),
	(1, 'tag:config', 5),
	(1, 'type:PROJECT_LEARNED_FACT', 6),
	(1, 'tag:config', 6),
	(1, 'type:PROJECT_LEARNED_FACT', 7),
	(1, 'type:PROJECT_LEARNED_FACT', 8),
	(1, 'type:PROJECT_LEARNED_FACT', 9),
	(1, 'type:PROJECT_LEARNED_FACT', 10),
	(1, 'type:PROJECT_LEARNED_FACT', 11),
	(1, 'type:PROJECT_LEARNED_FACT', 12),
	(1, 'type:PROJECT_LEARNED_FACT', 13),
	(1, 'type:PROJECT_LEARNED_FACT', 14),
	(1, 'type:PROJECT_LEARNED_FACT', 15),
	(1, 'type:PROJECT_LEARNED_FACT', 16),
	(1, 'type:PROJECT_LEARNED_FACT', 17),
	(1, 'type:PROJECT_LEARNED_FACT', 18),
	(1, 'type:PROJECT_LEARNED_FACT', 19),
	(1, 'type:PROJECT_LEARNED_FACT', 20),
	(1, 'type:PROJECT_LEARNED_FACT', 21),
	(1, 'type:PROJECT_LEARNED_FACT', 22),
	(1, 'type:PROJECT_LEARNED_FACT', 23),
	(22, 'type:USER_FACT', 24),
	(23, 'type:PROJECT_LEARNED_FACT', 25),
	(24, 'type:WORKFLOW_RULE', 26),
	(25, 'type:TOOL_ENVIRONMENT_FACT', 27),
	(26, 'type:WORKFLOW_RULE', 28),
	(1, 'scenario:release', 29),
	(1, 'type:PROJECT_LEARNED_FACT', 35),
	(1, 'tag:database', 29),
	(1, 'type:PROJECT_LEARNED_FACT', 36),
	(1, 'type:PROJECT_LEARNED_FACT', 37),
	(1, 'status:active', 29),
	(1, 'skill:deploy', 29),
	(1, 'status:active', 30),
	(1, 'skill:deploy', 30),
	(1, 'status:provisional', 31),
	(1, 'status:deprecated', 32),
	(1, 'status:archived', 33),
	(1, 'type:PROJECT_LEARNED_FACT', 34);


--
-- Data for Name: postings; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.postings (scope_id, term, document_id, count) VALUES
	(1, 'night', 1, 1),
	(1, 'backup', 1, 1),
	(1, 'run', 1, 1),
	(1, 'from', 2, 1),
	(1, 'main', 2, 1),
	(1, 'run', 2, 1),
	(1, 'deploy', 2, 1),
	(1, 'a', 3, 1),
	(1, 'from', 3, 1),
	(1, 'run', 3, 1),
	(1, 'deploy', 3, 1),
	(1, 'tag', 3, 1),
	(1, 'run', 4, 1),
	(1, 'deploy', 4, 1),
	(1, 'hand', 4, 1),
	(1, 'by', 4, 1),
	(1, 'renam', 5, 1),
	(1, 'adr-0042', 5, 1),
	(1, '0042', 5, 1),
	(1, 'load', 5, 1),
	(1, 'adr', 5, 1),
	(1, 'load_user_config', 5, 1),
	(1, 'config', 5, 1),
	(1, 'user', 5, 1),
	(1, '0042', 6, 1),
	(1, 'config', 6, 1),
	(1, 'adr-0042', 6, 1),
	(1, 'load_user_config', 6, 1),
	(1, 'load', 6, 1),
	(1, 'renam', 6, 1),
	(1, 'user', 6, 1),
	(1, 'adr', 6, 1),
	(1, 'are', 7, 1),
	(1, 'option', 7, 1),
	(1, 'test', 7, 1),
	(1, 'are', 8, 1),
	(1, 'test', 8, 1),
	(1, 'option', 8, 1),
	(1, 'is', 9, 1),
	(1, 'redi', 9, 1),
	(1, 'queue', 9, 1),
	(1, 'the', 9, 1),
	(1, 'the', 10, 1),
	(1, 'is', 10, 1),
	(1, 'queue', 10, 1),
	(1, 'redi', 10, 1),
	(1, 'npm', 11, 1),
	(1, 'use', 11, 1),
	(1, 'we', 11, 1),
	(1, 'pnpm', 12, 1),
	(1, 'use', 12, 1),
	(1, 'we', 12, 1),
	(1, 'pnpm', 13, 1),
	(1, 'we', 13, 1),
	(1, 'use', 14, 1),
	(1, 'use', 13, 1),
	(1, 'npm', 14, 1),
	(1, 'we', 14, 1),
	(1, 'take', 15, 1),
	(1, 'review', 15, 1),
	(1, 'day', 15, 1),
	(1, 'a', 15, 1),
	(1, 'day', 17, 1),
	(1, 'two', 16, 1),
	(1, 'day', 16, 1),
	(1, 'take', 16, 1),
	(1, 'review', 16, 1),
	(1, 'take', 17, 1),
	(1, 'review', 17, 1),
	(1, 'a', 17, 1),
	(1, 'address', 18, 1),
	(1, 'week', 18, 1),
	(1, 'chang', 18, 1),
	(1, 'the', 18, 1),
	(1, 'stage', 18, 1),
	(1, 'chang', 19, 1),
	(1, 'week', 19, 1),
	(1, 'the', 19, 1),
	(1, 'address', 19, 1),
	(1, 'stage', 19, 1),
	(1, '前必', 20, 1),
	(1, '之前', 20, 1),
	(1, '部', 20, 1),
	(1, '迁', 20, 1),
	(1, '署之', 20, 1),
	(1, '部署', 20, 1),
	(1, '数据', 20, 1),
	(1, '必须', 20, 1),
	(1, '库', 20, 1),
	(1, '运', 20, 1),
	(1, '数', 20, 1),
	(1, '移', 20, 1),
	(1, '前', 20, 1),
	(1, '必', 20, 1),
	(1, '行', 20, 1),
	(1, '运行', 20, 1),
	(1, '之', 20, 1),
	(1, '须', 20, 1),
	(1, '据库', 20, 1),
	(1, '据', 20, 1),
	(1, '迁移', 20, 1),
	(1, '署', 20, 1),
	(1, '行数', 20, 1),
	(1, '库迁', 20, 1),
	(1, '须运', 20, 1),
	(1, 'сервер', 21, 1),
	(1, 'хран', 21, 1),
	(1, 'коп', 21, 1),
	(1, 'мы', 21, 1),
	(1, 'резервн', 21, 1),
	(1, 'на', 21, 1),
	(1, 'خادم', 22, 1),
	(1, 'اعدادا', 22, 1),
	(1, '4', 23, 1),
	(1, '33', 23, 1),
	(1, '12', 23, 1),
	(1, '31', 23, 1),
	(1, '16', 23, 1),
	(1, '30', 23, 1),
	(1, '43', 23, 1),
	(1, '14', 23, 1),
	(1, '38', 23, 1),
	(1, 'of', 23, 45),
	(1, '40', 23, 1),
	(1, '42', 23, 1),
	(1, '3', 23, 1),
	(1, '11', 23, 1),
	(1, '44', 23, 1),
	(1, '6', 23, 1),
	(1, '8', 23, 1),
	(1, 'the', 23, 45),
	(1, '41', 23, 1),
	(1, '15', 23, 1),
	(1, '34', 23, 1),
	(1, '29', 23, 1),
	(1, '19', 23, 1),
	(1, '13', 23, 1),
	(1, '36', 23, 1),
	(1, '37', 23, 1),
	(1, '2', 23, 1),
	(1, '5', 23, 1),
	(1, '17', 23, 1),
	(1, '7', 23, 1),
	(1, 'twice', 23, 45),
	(1, '39', 23, 1),
	(1, '0', 23, 1),
	(1, '10', 23, 1),
	(1, 'check', 23, 45),
	(1, '26', 23, 1),
	(1, '27', 23, 1),
	(1, '22', 23, 1),
	(1, 'is', 23, 45),
	(1, '21', 23, 1),
	(1, '23', 23, 1),
	(1, '18', 23, 1),
	(1, '32', 23, 1),
	(1, 'step', 23, 45),
	(1, '28', 23, 1),
	(1, '24', 23, 1),
	(1, '9', 23, 1),
	(1, '1', 23, 1),
	(1, '25', 23, 1),
	(1, '20', 23, 1),
	(1, 'releas', 23, 45),
	(1, '35', 23, 1),
	(22, 'of', 24, 1),
	(22, 'fact', 24, 1),
	(22, 'scope', 24, 1),
	(22, 'user', 24, 1),
	(22, 'a', 24, 1),
	(22, 'the', 24, 1),
	(23, 'scope', 25, 1),
	(23, 'a', 25, 1),
	(23, 'fact', 25, 1),
	(23, 'the', 25, 1),
	(23, 'of', 25, 1),
	(23, 'shop', 25, 1),
	(23, 'worktre', 25, 1),
	(23, 'fix', 25, 1),
	(23, 'project', 25, 1),
	(24, 'of', 26, 1),
	(24, 'releas', 26, 1),
	(24, 'the', 26, 1),
	(24, 'scope', 26, 1),
	(24, 'project', 26, 1),
	(24, 'a', 26, 1),
	(24, 'fact', 26, 1),
	(24, 'shop', 26, 1),
	(24, 'workflow', 26, 1),
	(25, 'tool', 27, 1),
	(25, 'fact', 27, 1),
	(25, 'editor', 27, 1),
	(25, 'agent', 27, 1),
	(25, 'environ', 27, 1),
	(25, 'of', 27, 1),
	(25, 'the', 27, 1),
	(25, 'a', 27, 1),
	(25, 'scope', 27, 1),
	(26, 'scope', 28, 1),
	(26, 'cross-project', 28, 1),
	(26, 'fact', 28, 1),
	(26, 'a', 28, 1),
	(26, 'of', 28, 1),
	(26, 'the', 28, 1),
	(26, 'project', 28, 1),
	(26, 'cross', 28, 1),
	(1, 'log', 35, 1),
	(1, 'week', 35, 1),
	(1, 'a', 35, 1),
	(1, 'stay', 35, 1),
	(1, 'stay', 36, 1),
	(1, 'log', 36, 1),
	(1, 'month', 36, 1),
	(1, 'a', 36, 1),
	(1, 'this', 37, 1),
	(1, 'has', 37, 1),
	(1, 'no', 37, 1),
	(1, 'yet', 37, 1),
	(1, 'vector', 37, 1),
	(1, 'one', 37, 1),
	(1, 'a', 29, 3),
	(1, 'column', 29, 1),
	(1, 'never', 29, 1),
	(1, 'run', 29, 1),
	(1, 'old', 29, 1),
	(1, 'drop', 29, 1),
	(1, 'befor', 29, 1),
	(1, 'lock', 29, 1),
	(1, 'is', 29, 1),
	(1, 'the', 29, 4),
	(1, 'code', 29, 1),
	(1, 'migrat', 29, 3),
	(1, 'databas', 29, 1),
	(1, 'in', 29, 1),
	(1, 'releas', 29, 2),
	(1, 'schema', 29, 1),
	(1, 'new', 29, 1),
	(1, 'tabl', 29, 2),
	(1, 'step', 29, 1),
	(1, 'separ', 29, 1),
	(1, 'chang', 29, 1),
	(1, 'proven', 29, 1),
	(1, 'deploy', 29, 1),
	(1, 'meet', 29, 1),
	(1, 'drop', 30, 1),
	(1, 'migrat', 30, 3),
	(1, 'deploy', 30, 1),
	(1, 'in', 30, 1),
	(1, 'separ', 30, 1),
	(1, 'a', 30, 3),
	(1, 'code', 30, 1),
	(1, 'befor', 30, 1),
	(1, 'never', 30, 1),
	(1, 'chang', 30, 1),
	(1, 'tabl', 30, 1),
	(1, 'old', 30, 1),
	(1, 'step', 30, 1),
	(1, 'releas', 30, 1),
	(1, 'meet', 30, 1),
	(1, 'schema', 30, 1),
	(1, 'column', 30, 1),
	(1, 'the', 30, 3),
	(1, 'run', 30, 1),
	(1, 'new', 30, 1),
	(1, 'polici', 30, 1),
	(1, 'never', 31, 1),
	(1, 'code', 31, 1),
	(1, 'schema', 31, 1),
	(1, 'new', 31, 1),
	(1, 'a', 31, 3),
	(1, 'in', 31, 1),
	(1, 'migrat', 31, 3),
	(1, 'run', 31, 1),
	(1, 'step', 31, 1),
	(1, 'tabl', 31, 1),
	(1, 'deploy', 31, 1),
	(1, 'drop', 31, 1),
	(1, 'challeng', 31, 1),
	(1, 'separ', 31, 1),
	(1, 'column', 31, 1),
	(1, 'meet', 31, 1),
	(1, 'the', 31, 3),
	(1, 'chang', 31, 1),
	(1, 'old', 31, 1),
	(1, 'releas', 31, 1),
	(1, 'befor', 31, 1),
	(1, 'chang', 32, 1),
	(1, 'befor', 32, 1),
	(1, 'code', 32, 1),
	(1, 'the', 32, 3),
	(1, 'run', 32, 1),
	(1, 'schema', 32, 1),
	(1, 'never', 32, 1),
	(1, 'new', 32, 1),
	(1, 'tabl', 32, 1),
	(1, 'a', 32, 3),
	(1, 'in', 32, 1),
	(1, 'releas', 32, 1),
	(1, 'drop', 32, 1),
	(1, 'migrat', 32, 3),
	(1, 'column', 32, 1),
	(1, 'deploy', 32, 1),
	(1, 'separ', 32, 1),
	(1, 'old', 32, 2),
	(1, 'meet', 32, 1),
	(1, 'step', 32, 1),
	(1, 'new', 33, 1),
	(1, 'separ', 33, 1),
	(1, 'archiv', 33, 1),
	(1, 'migrat', 33, 3),
	(1, 'befor', 33, 1),
	(1, 'deploy', 33, 1),
	(1, 'the', 33, 3),
	(1, 'a', 33, 3),
	(1, 'releas', 33, 1),
	(1, 'column', 33, 1),
	(1, 'run', 33, 1),
	(1, 'schema', 33, 1),
	(1, 'code', 33, 1),
	(1, 'chang', 33, 1),
	(1, 'drop', 33, 1),
	(1, 'meet', 33, 1),
	(1, 'step', 33, 1),
	(1, 'in', 33, 1),
	(1, 'old', 33, 1),
	(1, 'never', 33, 1),
	(1, 'tabl', 33, 1),
	(1, 'port', 34, 1),
	(1, 'the', 34, 1),
	(1, '8080', 34, 1),
	(1, 'is', 34, 1);


--
-- Data for Name: scopes; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.scopes (id, key, sequence, epoch) VALUES
	(1, 'PROJECT|shop|||', 50, 66644428599178790),
	(22, 'GLOBAL_USER||||', 1, 53543305502022699),
	(23, 'PROJECT|shop|fix||', 1, 31288966916185055),
	(24, 'WORKFLOW|shop||release|', 1, 38238642178095733),
	(25, 'TOOL_ENVIRONMENT||||editor', 1, 67183966921326074),
	(26, 'CROSS_PROJECT_WORKFLOW||||', 1, 13612179054880633);


--
-- Data for Name: settings; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.settings (name, value) VALUES
	('vector_space', '{"model": "words", "revision": "1", "centre": [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');


--
-- Data for Name: terms; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.terms (id, scope_id, body) VALUES
	(1, 1, 'backup run night'),
	(2, 1, 'deploy run from main'),
	(3, 1, 'deploy run from a tag'),
	(4, 1, 'deploy run by hand'),
	(5, 1, 'adr-0042 adr 0042 renam load_user_config load user config'),
	(6, 1, 'adr-0042 adr 0042 renam load_user_config load user config'),
	(7, 1, 'test are option'),
	(8, 1, 'test are option'),
	(9, 1, 'the queue is redi'),
	(10, 1, 'the queue is redi'),
	(11, 1, 'we use npm'),
	(12, 1, 'we use pnpm'),
	(13, 1, 'we use pnpm'),
	(14, 1, 'we use npm'),
	(15, 1, 'review take a day'),
	(16, 1, 'review take two day'),
	(17, 1, 'review take a day'),
	(18, 1, 'the stage address chang week'),
	(19, 1, 'the stage address chang week'),
	(20, 1, '部 署 之 前 必 须 运 行 数 据 库 迁 移 部署 署之 之前 前必 必须 须运 运行 行数 数据 据库 库迁 迁移'),
	(21, 1, 'мы хран резервн коп на сервер'),
	(22, 1, 'اعدادا خادم'),
	(23, 1, 'step 0 of the releas is check twice step 1 of the releas is check twice step 2 of the releas is check twice step 3 of the releas is check twice step 4 of the releas is check twice step 5 of the releas is check twice step 6 of the releas is check twice step 7 of the releas is check twice step 8 of the releas is check twice step 9 of the releas is check twice step 10 of the releas is check twice step 11 of the releas is check twice step 12 of the releas is check twice step 13 of the releas is check twice step 14 of the releas is check twice step 15 of the releas is check twice step 16 of the releas is check twice step 17 of the releas is check twice step 18 of the releas is check twice step 19 of the releas is check twice step 20 of the releas is check twice step 21 of the releas is check twice step 22 of the releas is check twice step 23 of the releas is check twice step 24 of the releas is check twice step 25 of the releas is check twice step 26 of the releas is check twice step 27 of the releas is check twice step 28 of the releas is check twice step 29 of the releas is check twice step 30 of the releas is check twice step 31 of the releas is check twice step 32 of the releas is check twice step 33 of the releas is check twice step 34 of the releas is check twice step 35 of the releas is check twice step 36 of the releas is check twice step 37 of the releas is check twice step 38 of the releas is check twice step 39 of the releas is check twice step 40 of the releas is check twice step 41 of the releas is check twice step 42 of the releas is check twice step 43 of the releas is check twice step 44 of the releas is check twice'),
	(24, 22, 'a fact of the scope user'),
	(25, 23, 'a fact of the scope project shop worktre fix'),
	(26, 24, 'a fact of the scope project shop workflow releas'),
	(27, 25, 'a fact of the scope tool environ agent editor'),
	(28, 26, 'a fact of the scope cross-project cross project'),
	(35, 1, 'log stay a week'),
	(29, 1, 'proven run migrat befor the deploy a releas chang the schema migrat in a separ step new code never meet old tabl the migrat drop a column the tabl is lock releas databas'),
	(30, 1, 'polici run migrat befor the deploy a releas chang the schema migrat in a separ step new code never meet old tabl the migrat drop a column'),
	(31, 1, 'challeng run migrat befor the deploy a releas chang the schema migrat in a separ step new code never meet old tabl the migrat drop a column'),
	(32, 1, 'old run migrat befor the deploy a releas chang the schema migrat in a separ step new code never meet old tabl the migrat drop a column'),
	(33, 1, 'archiv run migrat befor the deploy a releas chang the schema migrat in a separ step new code never meet old tabl the migrat drop a column'),
	(34, 1, 'the port is 8080'),
	(36, 1, 'log stay a month'),
	(37, 1, 'this one has no vector yet');


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.tokens (id, digest, name, grants, created_at, expires_at, revoked_at) VALUES
	('7cc76618', '8ee72fe9c613b6215a01276185f766b9374413cff3d7ea64a5b882a22099ffe7', 'reader', '{"write_profile":"read-only","projects":["shop"],"agents":[],"user":false,"cross_project":false,"metrics":false}', 1772323200000000, NULL, NULL);


--
-- Data for Name: vectors; Type: TABLE DATA; Schema: capsa; Owner: -
--

INSERT INTO capsa.vectors (id, scope_id, embedding) VALUES
	(4096, 1, '[74,40,11,10,66,26,-49,-22,14,-127,26,-40,-40,57,-72,-29,-62,-38,-76,6,8,-22,20,68,13,12,42,16,27,-27,51,-11,47,21,-75,56,38,-5,-8,4,-13,-67,0,38,-20,-7,19,-47,87,-4,-76,59,62,-63,-7,9,18,66,-29,-61,-44,-61,-5,23]'),
	(143360, 1, '[-85,35,87,60,-81,-42,30,-76,-15,37,60,-20,-9,117,-16,-53,45,92,2,-64,32,14,-40,-17,24,-23,4,-48,-68,70,11,-37,6,-15,-46,65,50,60,43,-32,78,24,-11,-25,39,86,37,85,77,-27,-3,74,-30,21,37,-31,40,-36,17,20,-74,38,127,-28]'),
	(12288, 1, '[12,-2,43,-18,14,20,-21,43,-50,0,59,15,-53,3,-88,-27,-75,-36,-29,-99,-6,-22,73,21,68,-48,14,19,-8,60,1,13,-76,-29,-21,40,61,55,39,-41,-15,-20,14,24,26,52,-13,-2,127,-39,-44,-2,73,-43,78,-28,-42,46,-47,-20,1,1,48,5]'),
	(16384, 1, '[14,-18,58,-27,-41,30,-81,69,-46,-54,65,68,18,-4,-107,-68,-35,-36,-13,-93,-37,-35,98,24,127,35,47,59,40,52,39,6,-78,84,-93,-20,33,95,70,-5,11,-72,91,-55,-11,67,-5,-49,19,-26,-29,-10,57,5,48,-25,-44,-8,-118,-5,30,-72,108,-6]'),
	(147456, 1, '[-16,73,88,60,-38,-35,-17,10,19,71,50,-52,-45,45,39,-70,38,18,-60,-124,14,15,-86,15,68,-66,17,-55,-126,42,-14,-41,-63,41,-45,18,43,56,16,-103,39,27,-72,-31,7,89,50,38,92,-33,-21,90,2,11,35,-58,69,-55,31,-64,-83,58,127,-21]'),
	(24576, 1, '[-15,-21,36,-30,34,-2,12,-33,81,50,-17,-11,23,-4,-36,53,-15,-36,14,30,71,35,-93,32,-63,6,9,-1,-27,-20,8,-67,7,-63,-54,54,-30,15,67,1,9,127,30,-23,-36,-44,32,20,52,-31,13,27,-8,-46,-2,20,30,-61,-3,-57,21,78,-17,-14]'),
	(57344, 1, '[-65,-9,-6,35,-29,81,-34,-27,11,10,60,47,7,77,-7,66,-8,-13,-54,36,-35,-8,-127,93,18,-31,103,46,-6,8,-42,-84,-64,-50,49,24,-11,-22,-18,-27,0,-25,-60,75,109,3,11,-30,28,105,10,-72,14,-32,-13,27,77,-40,-81,-10,111,37,81,-41]'),
	(65536, 1, '[76,-51,62,55,25,-7,-25,-24,127,-91,-27,19,-46,-67,36,-10,-4,79,70,-15,-72,15,65,37,-29,-25,-25,-56,-61,-44,-23,24,92,-17,-8,-41,-64,22,32,-7,-26,-43,4,-19,25,8,7,68,-34,87,24,-17,-9,53,-42,63,29,-36,-39,5,-21,29,-26,49]'),
	(77824, 1, '[3,22,-86,38,79,-7,-49,42,-58,0,-2,-6,-39,-22,35,97,-25,-74,-35,-37,-12,4,-29,44,42,-19,-59,0,2,-12,77,-1,14,-127,-94,68,70,23,59,-20,10,19,-31,49,19,-15,-27,2,-31,-60,-89,-8,-48,65,70,-12,-87,-28,-60,-8,58,10,4,-5]'),
	(81920, 1, '[-12,-91,7,17,27,-32,35,37,3,39,-105,-41,-10,-22,24,-32,0,35,6,48,68,-20,46,-93,-18,33,13,87,-90,-59,-11,41,-36,-9,26,-74,9,-34,-115,-7,127,-34,14,10,-3,61,33,-103,32,84,32,-5,-77,-19,-10,-9,-39,22,81,57,-11,-42,-38,-80]'),
	(86016, 1, '[55,-60,13,32,-77,35,2,48,2,59,-45,85,-24,6,3,40,27,28,64,-127,9,-8,85,-44,17,-26,-8,-65,-36,-12,-71,21,59,-55,36,-6,29,-2,-95,-45,-58,-42,45,28,44,-21,76,-35,7,29,-46,-11,37,-4,-35,-51,-45,-57,24,22,15,-9,45,-91]'),
	(90112, 1, '[-43,38,5,9,-49,25,10,-51,-8,-34,43,-14,6,-2,-54,0,5,-18,-42,7,-78,-20,38,35,10,17,57,23,-6,12,-61,-17,46,18,107,-37,2,-12,-5,14,0,21,-22,15,63,-20,-82,37,21,-23,-36,15,-84,4,26,-16,96,-13,32,-57,-9,24,127,18]'),
	(94208, 1, '[-7,127,94,67,45,-111,6,33,49,-80,-63,-10,72,45,42,40,14,-76,43,-67,-86,14,-65,21,-3,44,-51,62,35,84,-22,62,-5,-65,19,-10,5,3,-14,18,36,-48,35,-4,74,-74,-96,2,-64,-81,-9,86,-53,87,-59,-52,-4,3,-48,-36,61,6,6,23]'),
	(94209, 1, '[-12,127,101,66,54,-114,-1,36,59,-81,-61,-3,71,46,35,39,11,-80,49,-63,-84,13,-68,25,5,55,-59,66,43,95,-27,66,7,-56,18,-8,8,2,-8,18,35,-45,39,8,74,-73,-102,2,-65,-97,-5,101,-57,100,-66,-53,-10,-1,-48,-27,60,5,6,17]'),
	(94210, 1, '[3,127,98,70,42,-112,10,39,45,-81,-67,-14,83,45,43,35,7,-71,52,-65,-88,22,-58,25,-7,33,-45,60,36,77,-26,58,-15,-57,19,-16,0,2,-22,15,36,-48,20,-12,66,-66,-93,0,-62,-73,-1,84,-59,83,-61,-46,-3,-1,-51,-45,52,3,7,23]'),
	(94211, 1, '[-17,127,101,68,41,-116,11,35,56,-71,-58,-11,67,50,47,46,21,-78,36,-64,-87,14,-73,18,-12,42,-53,60,20,77,-18,66,9,-64,21,-11,3,3,-27,14,37,-48,42,-8,78,-70,-97,3,-63,-78,-17,82,-54,87,-50,-55,-3,-11,-51,-37,64,10,7,24]'),
	(94212, 1, '[-3,127,81,66,46,-109,11,22,47,-89,-68,-12,70,39,37,32,14,-81,32,-72,-81,13,-57,21,4,43,-38,54,39,90,-20,62,-14,-75,17,-12,15,5,-4,25,36,-41,41,-2,78,-80,-91,-2,-61,-78,-7,87,-41,83,-55,-54,5,9,-45,-33,63,3,1,18]'),
	(94213, 1, '[-7,111,85,64,34,-127,-7,33,52,-64,-57,-34,68,28,37,50,16,-91,42,-78,-61,28,-58,7,7,37,-40,69,17,49,-6,69,18,-80,23,-16,-5,-3,1,12,19,-4,55,-2,79,-72,-107,-6,-53,-97,-32,104,-20,78,-24,-90,-34,-27,-50,-28,41,15,-13,23]'),
	(98304, 22, '[39,103,90,73,6,45,-70,23,49,27,34,-127,88,47,53,-51,-94,-62,-39,-35,7,-44,-63,4,0,74,-26,85,40,57,27,-36,-36,-75,30,31,93,114,-11,-15,-4,-39,-57,-98,-5,-3,-30,-67,-25,-4,3,5,107,95,-26,-126,-27,21,-33,-92,-21,80,-29,89]'),
	(102400, 23, '[14,103,57,38,4,28,-49,59,30,5,35,-81,15,-10,116,30,-14,-45,-39,-13,39,-52,-81,26,28,8,7,47,-1,76,71,-27,-42,-28,-9,-5,84,127,-2,61,23,43,-55,-83,3,6,28,-94,-38,48,56,-30,78,-20,-5,-96,10,-50,-18,-43,-11,45,-62,-20]'),
	(106496, 24, '[-3,80,127,67,27,5,-32,38,43,9,39,-65,32,20,83,25,3,6,-25,-8,0,-67,-59,48,54,35,-48,52,-10,51,116,0,-30,-4,-3,17,101,71,-22,37,69,-29,-39,-88,39,2,-38,-91,-29,44,69,11,100,1,-64,-61,6,-73,-71,-55,2,-11,3,55]'),
	(110592, 25, '[27,31,53,31,-13,-14,-30,-7,73,-8,28,-77,16,10,47,-89,-80,-1,-64,-37,61,-13,-13,-1,0,45,-19,127,-1,75,2,28,0,-70,84,76,11,98,-7,45,8,-4,-30,-85,-38,72,5,-34,3,-39,2,13,101,54,-22,-86,36,21,-10,-65,34,69,45,59]'),
	(114688, 26, '[72,64,127,63,20,-22,-50,36,27,-30,22,-15,36,25,116,-13,-63,-2,-26,-21,0,-8,-8,62,62,44,10,87,12,17,57,18,-15,-61,0,24,76,71,-15,5,-21,23,-65,-46,23,25,-17,-12,-22,31,40,5,93,-24,-73,-69,14,-85,-23,-63,-19,39,9,40]'),
	(118784, 1, '[-8,126,32,116,40,-28,-34,31,15,-42,49,-29,-20,12,127,-64,-17,-36,-46,-12,26,15,-45,6,-34,-97,-38,19,6,104,22,-6,-27,-71,5,54,63,-21,65,14,34,-8,-30,-55,50,8,-126,-101,35,-34,-24,58,1,80,-39,-3,-53,5,-99,13,58,-25,86,21]'),
	(122880, 1, '[-6,88,43,101,6,-27,-47,45,-15,-40,61,-35,-15,-17,127,-90,-21,-33,-44,6,54,5,-49,15,-29,-98,-21,-25,4,79,38,-11,-3,-62,-19,41,49,-4,64,29,33,1,-44,-48,18,16,-108,-71,50,-22,-46,58,45,67,2,-18,-28,-1,-59,13,58,-17,109,4]'),
	(126976, 1, '[-30,92,50,98,18,-38,-49,46,-6,-41,61,-28,-36,-13,127,-106,-16,-41,-47,-6,46,7,-45,11,-26,-97,-32,-22,-4,103,29,-20,-8,-64,-9,39,55,-15,44,24,25,-1,-44,-56,32,22,-115,-69,62,-13,-36,53,39,63,0,-23,-47,5,-72,-9,52,-38,119,1]'),
	(131072, 1, '[-10,83,45,91,27,-28,-42,40,-18,-33,56,-31,-23,-14,127,-92,-20,-27,-45,-5,50,10,-40,15,-19,-82,-19,-30,-16,89,20,1,-21,-67,-18,55,47,-9,55,23,42,9,-50,-53,20,26,-98,-78,41,-23,-43,47,38,80,6,-12,-43,11,-63,13,45,-30,102,6]'),
	(139264, 1, '[-71,72,-35,0,97,-12,-57,101,68,-56,-78,-63,66,-32,53,28,-27,-15,-6,-24,-35,5,30,86,92,-28,-70,98,3,16,-32,35,-15,-109,-4,115,-49,48,24,32,41,-3,21,-99,65,-65,62,20,-58,-127,61,-32,-18,12,-12,15,0,-4,6,-11,29,-51,-17,97]');


--
-- Name: documents_id_seq; Type: SEQUENCE SET; Schema: capsa; Owner: -
--

SELECT pg_catalog.setval('capsa.documents_id_seq', 37, true);


--
-- Name: scopes_id_seq; Type: SEQUENCE SET; Schema: capsa; Owner: -
--

SELECT pg_catalog.setval('capsa.scopes_id_seq', 55, true);


--
-- Name: capsule_cases capsule_cases_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.capsule_cases
    ADD CONSTRAINT capsule_cases_pkey PRIMARY KEY (scope_id, id);


--
-- Name: capsule_events capsule_events_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.capsule_events
    ADD CONSTRAINT capsule_events_pkey PRIMARY KEY (scope_id, id);


--
-- Name: capsule_links capsule_links_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.capsule_links
    ADD CONSTRAINT capsule_links_pkey PRIMARY KEY (scope_id, from_capsule, to_capsule, relation);


--
-- Name: capsule_spores capsule_spores_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.capsule_spores
    ADD CONSTRAINT capsule_spores_pkey PRIMARY KEY (scope_id, id);


--
-- Name: capsules capsules_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.capsules
    ADD CONSTRAINT capsules_pkey PRIMARY KEY (scope_id, document_id);


--
-- Name: checkpoints checkpoints_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (scope_id, checkpoint_id);


--
-- Name: compaction_runs compaction_runs_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.compaction_runs
    ADD CONSTRAINT compaction_runs_pkey PRIMARY KEY (id);


--
-- Name: documents documents_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (scope_id, id);


--
-- Name: facts facts_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (scope_id, document_id);


--
-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (scope_id, key);


--
-- Name: labels labels_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (scope_id, label, document_id);


--
-- Name: postings postings_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.postings
    ADD CONSTRAINT postings_pkey PRIMARY KEY (scope_id, term, document_id) INCLUDE (count);


--
-- Name: scopes scopes_key_key; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.scopes
    ADD CONSTRAINT scopes_key_key UNIQUE (key);


--
-- Name: scopes scopes_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.scopes
    ADD CONSTRAINT scopes_pkey PRIMARY KEY (id);


--
-- Name: settings settings_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);


--
-- Name: terms terms_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (scope_id, id);


--
-- Name: tokens tokens_digest_key; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.tokens
    ADD CONSTRAINT tokens_digest_key UNIQUE (digest);


--
-- Name: tokens tokens_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);


--
-- Name: vectors vectors_pkey; Type: CONSTRAINT; Schema: capsa; Owner: -
--

ALTER TABLE ONLY capsa.vectors
    ADD CONSTRAINT vectors_pkey PRIMARY KEY (scope_id, id);


--
-- Name: capsule_cases_by_consumer; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_cases_by_consumer ON capsa.capsule_cases USING btree (scope_id, consumed_by) WHERE (consumed_by IS NOT NULL);


--
-- Name: capsule_cases_by_content; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_cases_by_content ON capsa.capsule_cases USING btree (scope_id, content_key);


--
-- Name: capsule_cases_by_spore; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_cases_by_spore ON capsa.capsule_cases USING btree (scope_id, spore_id) WHERE (spore_id IS NOT NULL);


--
-- Name: capsule_events_by_context; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_events_by_context ON capsa.capsule_events USING btree (scope_id, capsule_id, event_type, context_fold);


--
-- Name: capsule_events_by_other; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_events_by_other ON capsa.capsule_events USING btree (scope_id, other_id) WHERE (other_id IS NOT NULL);


--
-- Name: capsule_links_by_target; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_links_by_target ON capsa.capsule_links USING btree (scope_id, to_capsule);


--
-- Name: capsule_spores_by_consumer; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_spores_by_consumer ON capsa.capsule_spores USING btree (scope_id, consumed_by) WHERE (consumed_by IS NOT NULL);


--
-- Name: capsule_spores_by_content; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsule_spores_by_content ON capsa.capsule_spores USING btree (scope_id, content_key);


--
-- Name: capsules_by_content; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsules_by_content ON capsa.capsules USING btree (scope_id, content_key);


--
-- Name: capsules_by_id; Type: INDEX; Schema: capsa; Owner: -
--

CREATE UNIQUE INDEX capsules_by_id ON capsa.capsules USING btree (id, scope_id);


--
-- Name: capsules_by_number; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsules_by_number ON capsa.capsules USING btree (document_id);


--
-- Name: capsules_by_status; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsules_by_status ON capsa.capsules USING btree (scope_id, status);


--
-- Name: capsules_by_superseded; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX capsules_by_superseded ON capsa.capsules USING btree (scope_id, supersedes) WHERE (supersedes IS NOT NULL);


--
-- Name: checkpoints_by_time; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX checkpoints_by_time ON capsa.checkpoints USING btree (scope_id, taken_at, sequence);


--
-- Name: documents_by_change; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_by_change ON capsa.documents USING btree (scope_id, sequence);


--
-- Name: documents_by_number; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_by_number ON capsa.documents USING btree (id);


--
-- Name: documents_by_text; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_by_text ON capsa.documents USING btree (scope_id, text_key);


--
-- Name: documents_in_use; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_in_use ON capsa.documents USING btree (scope_id, kind, expires_at) WHERE (is_current = 1);


--
-- Name: documents_to_compact; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_to_compact ON capsa.documents USING btree (id) WHERE ((retired_at IS NOT NULL) AND ((is_historical = 0) OR (vector_count > 0)));


--
-- Name: documents_without_vectors; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX documents_without_vectors ON capsa.documents USING btree (is_historical, id) WHERE (vector_count = 0);


--
-- Name: facts_by_memory; Type: INDEX; Schema: capsa; Owner: -
--

CREATE UNIQUE INDEX facts_by_memory ON capsa.facts USING btree (memory_id, revision, scope_id);


--
-- Name: facts_by_number; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX facts_by_number ON capsa.facts USING btree (document_id);


--
-- Name: facts_by_subject; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX facts_by_subject ON capsa.facts USING btree (scope_id, subject_key) WHERE (superseded_at IS NULL);


--
-- Name: facts_in_contradiction; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX facts_in_contradiction ON capsa.facts USING btree (scope_id) WHERE ((contradiction_state = 'UNRESOLVED'::text) AND (superseded_at IS NULL));


--
-- Name: facts_pending; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX facts_pending ON capsa.facts USING btree (scope_id) WHERE ((state = 'CANDIDATE'::text) AND (superseded_at IS NULL));


--
-- Name: facts_watched; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX facts_watched ON capsa.facts USING btree (scope_id) WHERE ((watched_path IS NOT NULL) AND (superseded_at IS NULL));


--
-- Name: terms_by_number; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX terms_by_number ON capsa.terms USING btree (id);


--
-- Name: vectors_by_number; Type: INDEX; Schema: capsa; Owner: -
--

CREATE INDEX vectors_by_number ON capsa.vectors USING btree (id);


--
-- Name: capsule_events capsule_events_no_delete; Type: TRIGGER; Schema: capsa; Owner: -
--

CREATE TRIGGER capsule_events_no_delete BEFORE DELETE ON capsa.capsule_events FOR EACH ROW EXECUTE FUNCTION capsa.capsule_events_no_delete();


--
-- Name: capsule_events capsule_events_no_replace; Type: TRIGGER; Schema: capsa; Owner: -
--

CREATE TRIGGER capsule_events_no_replace BEFORE INSERT ON capsa.capsule_events FOR EACH ROW EXECUTE FUNCTION capsa.capsule_events_no_replace();


--
-- Name: capsule_events capsule_events_no_update; Type: TRIGGER; Schema: capsa; Owner: -
--

CREATE TRIGGER capsule_events_no_update BEFORE UPDATE ON capsa.capsule_events FOR EACH ROW EXECUTE FUNCTION capsa.capsule_events_no_update();


--
-- Name: capsule_spores capsule_spores_erase; Type: TRIGGER; Schema: capsa; Owner: -
--

CREATE TRIGGER capsule_spores_erase AFTER DELETE ON capsa.capsule_spores FOR EACH ROW EXECUTE FUNCTION capsa.capsule_spores_erase();


--
-- Name: capsules capsules_erase; Type: TRIGGER; Schema: capsa; Owner: -
--

CREATE TRIGGER capsules_erase AFTER DELETE ON capsa.capsules FOR EACH ROW EXECUTE FUNCTION capsa.capsules_erase();


--
-- PostgreSQL database dump complete
--

\unrestrict 4Tjok4PTCNWv8FKDfnJWeSND7eHBbblkfudrKzNEMqgMl4eALDSPaK3aAmwd7Zn


-- Steps left: Compare Build Widen Validate Record Let
-- Rollback: possible
CREATE FUNCTION public.gormflake_sync_1953b246() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NEW."gormflake_order_id_e84bfaac" := NEW."order_id"; RETURN NEW; END$$;
CREATE FUNCTION public.gormflake_sync_4e9e928e() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NEW."gormflake_id_83f3ff81" := NEW."id"; RETURN NEW; END$$;
CREATE FUNCTION public.stamp() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NEW.note := NEW.note || '!'; RETURN NEW; END$$;
CREATE TABLE public.audit (
    id integer NOT NULL,
    subject integer
);
CREATE TABLE public.customers (
    id integer NOT NULL,
    region integer
);
CREATE TABLE public.gormflake_migrations (
    kind character varying(16) NOT NULL,
    schema_name character varying(64) NOT NULL,
    table_name character varying(128) NOT NULL,
    format_version integer NOT NULL,
    stage character varying(16) NOT NULL,
    detail text NOT NULL
);
CREATE TABLE public.items (
    id integer NOT NULL,
    order_id integer NOT NULL,
    gormflake_order_id_e84bfaac bigint
);
CREATE TABLE public.orders (
    id integer NOT NULL,
    customer integer,
    note character varying(40),
    gormflake_id_83f3ff81 bigint,
    CONSTRAINT gormflake_equal_e427957d CHECK (((NOT (gormflake_id_83f3ff81 IS DISTINCT FROM id)) AND (gormflake_id_83f3ff81 IS NOT NULL))),
    CONSTRAINT orders_customer_check CHECK ((customer > 0))
);
CREATE SEQUENCE public.orders_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id;
CREATE TABLE public.regions (
    id integer NOT NULL
);
CREATE VIEW public.sold AS
 SELECT items.order_id
   FROM public.items;
ALTER TABLE ONLY public.orders ALTER COLUMN id SET DEFAULT nextval('public.orders_id_seq'::regclass);
INSERT INTO public.audit VALUES (1, 1);
INSERT INTO public.customers VALUES (1, 1), (4, 1);
INSERT INTO public.gormflake_migrations VALUES ('table', '', 'orders', 1, 'started', '{"key":"id","originals":[{"table":"orders","column":"id","type":"integer"},{"table":"items","column":"order_id","type":"integer"}],"counter":{"kind":"sequence","name":"public.orders_id_seq","type":"integer","default":"nextval(''public.orders_id_seq''::regclass)"},"next":"8"}'), ('work', '', 'orders', 1, 'started', '{"online":true,"tables":[{"table":"orders"},{"table":"items"}],"retypes":[{"table":"orders","column":"id","type":"bigint"},{"table":"items","column":"order_id","type":"bigint"}],"state":{"copies":{"1953b246":{"file":"0","next":"0","end":"0","done":true},"4e9e928e":{"file":"0","next":"0","end":"0","done":true}}}}');
INSERT INTO public.items VALUES (1, 1, 1), (3, 3, 3), (4, 4, 4), (7, 8, 8), (6, 0, 0);
INSERT INTO public.orders VALUES (3, 1, 'c', 3), (4, 4, 'd', 4), (8, 1, 'pending', 8), (1, 1, 'changed!', 1), (7, 1, 'changed!', 7), (0, 1, 'f!', 0);
INSERT INTO public.regions VALUES (1);
SELECT pg_catalog.setval('public.orders_id_seq', 8, true);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);
ALTER TABLE public.items
    ADD CONSTRAINT gormflake_equal_e36cd682 CHECK (((NOT (gormflake_order_id_e84bfaac IS DISTINCT FROM order_id)) AND (gormflake_order_id_e84bfaac IS NOT NULL))) NOT VALID;
ALTER TABLE ONLY public.gormflake_migrations
    ADD CONSTRAINT gormflake_migrations_pkey PRIMARY KEY (kind, schema_name, table_name);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regions
    ADD CONSTRAINT regions_pkey PRIMARY KEY (id);
CREATE INDEX by_customer ON public.orders USING btree (customer, id);
CREATE STATISTICS public.spread ON id, order_id FROM public.items;
CREATE TRIGGER stamp BEFORE UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION public.stamp();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER stamp;
CREATE TRIGGER "~gormflake" BEFORE INSERT OR UPDATE ON public.items FOR EACH ROW WHEN ((new.gormflake_order_id_e84bfaac IS DISTINCT FROM new.order_id)) EXECUTE FUNCTION public.gormflake_sync_1953b246();
ALTER TABLE public.items ENABLE ALWAYS TRIGGER "~gormflake";
CREATE TRIGGER "~gormflake" BEFORE INSERT OR UPDATE ON public.orders FOR EACH ROW WHEN ((new.gormflake_id_83f3ff81 IS DISTINCT FROM new.id)) EXECUTE FUNCTION public.gormflake_sync_4e9e928e();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER "~gormflake";
ALTER TABLE ONLY public.customers
    ADD CONSTRAINT lives FOREIGN KEY (region) REFERENCES public.regions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.items
    ADD CONSTRAINT part FOREIGN KEY (order_id) REFERENCES public.orders(id) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT placed FOREIGN KEY (customer) REFERENCES public.customers(id) ON DELETE CASCADE;

import { storeOf } from "../lib/hosts/settings/secret-store.ts";
import { type Config, isEks } from "./config.ts";
import { storedSecrets } from "./roles.ts";
import { attribute, idOf, join, type Resources, ref, type Value } from "./template.ts";

export interface Network {
  resources: Resources;
  /** For the functions that join it. */
  vpc: { securityGroupIds: Value[]; subnetIds: string[] };
  environment: Record<string, Value>;
}

const FUNCTIONS = "FunctionsSecurityGroup";
const ENDPOINTS = "EndpointsSecurityGroup";
const HTTPS_FROM_FUNCTIONS = { IpProtocol: "tcp", FromPort: 443, ToPort: 443, SourceSecurityGroupId: ref(FUNCTIONS) };

/** What lets functions reach a private API server, and AWS from there. */
export function networkFor(config: Config, region: string): Network | undefined {
  if (!config.vpc) return undefined;
  const { id: VpcId, subnetIds, endpoints } = config.vpc;
  const faraway = endpoints && storedSecrets(config).find((arn) => arn.split(":")[3] !== region);
  if (faraway) {
    throw new Error(
      `A VPC endpoint in ${region} cannot reach ${faraway}. Keep it in ${region}, or set levelset.vpc.endpoints to false.`,
    );
  }
  const group = (GroupDescription: string, more?: object) => ({
    Type: "AWS::EC2::SecurityGroup",
    Properties: { GroupDescription, VpcId, ...more },
  });
  const resources: Resources = { [FUNCTIONS]: group("Levelset functions") };
  const environment: Record<string, Value> = {};
  if (isEks(config)) {
    const Properties = { GroupId: ref("ClusterSecurityGroup"), Description: "Levelset", ...HTTPS_FROM_FUNCTIONS };
    resources.ClusterIngress = { Type: "AWS::EC2::SecurityGroupIngress", Properties };
  }
  if (endpoints) resources[ENDPOINTS] = group("Levelset endpoints", { SecurityGroupIngress: [HTTPS_FROM_FUNCTIONS] });

  const services = [
    { service: "sqs", sdkName: "SQS" },
    ...(isEks(config) ? [{ service: "eks", sdkName: "EKS" }] : []),
    ...storedSecrets(config).map(storeOf),
  ];
  for (const { service, sdkName } of endpoints ? services : []) {
    const id = `${idOf(service)}Endpoint`;
    resources[id] = {
      Type: "AWS::EC2::VPCEndpoint",
      Properties: {
        VpcId,
        VpcEndpointType: "Interface",
        ServiceName: join("com.amazonaws.", ref("AWS::Region"), `.${service}`),
        SubnetIds: subnetIds,
        SecurityGroupIds: [ref(ENDPOINTS)],
        // Private DNS would send the VPC's other clients to this endpoint too, and its security group would refuse
        // them.
        PrivateDnsEnabled: false,
      },
    };
    // An entry reads ZONE:NAME, and the first is the regional one.
    const entry = { "Fn::Select": [0, attribute(id, "DnsEntries")] };
    environment[`AWS_ENDPOINT_URL_${sdkName}`] = join("https://", { "Fn::Select": [1, { "Fn::Split": [":", entry] }] });
  }
  return { resources, environment, vpc: { securityGroupIds: [ref(FUNCTIONS)], subnetIds } };
}
